// Events that were given up on: the list, and one of them whole.

import { get, path, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes, plural, some } from "../core/format.js";
import { go, href, param } from "../core/routing.js";
import { homeNamespace, scope } from "../core/session.js";
import { LIVE } from "../core/view.js";
import { sum } from "../model/loads.js";
import { failureOf } from "../model/problems.js";
import { functionLink, labelOf } from "../model/resources.js";
import { workflowLink } from "../model/runs.js";
import { originOf, readTriggers, triggerKey, triggerLink } from "../model/triggers.js";
import {
  badge,
  card,
  empty,
  facts,
  heading,
  link,
  loaded,
  named,
  notice,
  remark,
  statusBadge,
  when,
  writeButton,
} from "../widgets/basics.js";
import { confirm } from "../widgets/dialog.js";
import { headerList, payload } from "../widgets/payload.js";
import { table } from "../widgets/table.js";
import { toast } from "../widgets/toasts.js";
import { logLine, readCallLog } from "./function/logs.js";

const MOST = 200;
const MOST_LINES = 50;
const REASONS = {
  RetriesExhausted: "Out of retries",
  Http4xx: "Refused",
  EventAgeExceeded: "Too old",
  InstanceCrashed: "Crashed",
  LoopDetected: "Loop",
  ResponseRefused: "Answer refused",
  BodyLost: "Body lost",
  TriggerDeleted: "Trigger deleted",
};

const reason = (letter) => ({ tone: "bad", text: REASONS[letter.reason] ?? letter.reason });
const functionOf = ({ namespace, function: name }) =>
  named({ namespace, name }, functionLink({ namespace, name }));
// The ids of one function's async calls all start alike.
const shortId = (id) => `…${id.slice(-12)}`;
const only = ({ namespace, id }) => ({ namespace, id });

const COLUMNS = [
  {
    title: "Event",
    style: "names",
    cell: (it) =>
      link(
        href("deadletters", it.id),
        h("code", it.topic ? `${it.topic} #${it.sequence}` : shortId(it.id)),
      ),
  },
  { title: "From", style: "minor names", cell: originOf, order: originOf },
  { title: "Function", style: "minor names", cell: functionOf, order: (it) => it.function },
  { title: "Reason", style: "minor", cell: (it) => badge(reason(it)), order: (it) => it.reason },
  {
    title: "Last failure",
    style: "minor wide",
    cell: (it) => h("span", { title: it.message }, failureOf(it)),
  },
  { title: "Died", style: "end minor", cell: (it) => when(it.died), order: (it) => it.died },
  {
    title: "",
    style: "end",
    cell: (it) => writeButton("Redrive", () => redrive(only(it)), { shape: "again", about: it.id }),
  },
];

/** What the link narrows a list to. */
export function linkedSelection() {
  const given = ["namespace", "function", "kind", "trigger"].map((name) => [name, param(name)]);
  return Object.fromEntries(given.filter(([, value]) => value));
}

export function selectionNotice(selection, everything) {
  const { namespace, function: name, kind, trigger } = selection;
  const isAlone = Object.keys(selection).length === 1;
  const words = [
    namespace && (isAlone || namespace !== homeNamespace()) && `namespace ${namespace}`,
    name && `function ${name}`,
    (kind || trigger) && originOf(selection),
  ].filter(Boolean);
  return (
    words.length > 0 &&
    notice("accent", h("span", `Only ${words.join(", ")}.`), link(everything, "Show all"))
  );
}

/** Counts and names the letters first. */
async function confirmAll(verb, fate, selection, act) {
  const { through, triggers } = await get("v2/deadletters/counts", selection);
  const origins = triggers.map(
    (it) => `${it.count} of ${originOf({ ...it, trigger: labelOf({ ...it, name: it.trigger }) })}`,
  );
  const letters = plural(sum(triggers, "count"), "dead letter");
  if (!triggers.length) return toast("There are no dead letters left", "warn");
  confirm(`${verb} ${letters}?`, [h("strong", `${some(origins, 10)}.`), fate], verb, () =>
    act({ ...selection, all: true }, through),
  );
}

export function deadLettersPage(view) {
  const linked = linkedSelection();
  const selection = { ...scope(), ...linked };
  const letters = view.watch("v2/deadletters", { ...selection, limit: MOST }, LIVE);
  const redriveAll = () => confirmAll("Redrive", "They are delivered again.", selection, redrive);
  const purgeAll = () => confirmAll("Purge", "They are dropped for good.", selection, purge);
  const list = (rows) =>
    rows.length
      ? [
          table(COLUMNS, rows, (it) => `${it.trigger} ${it.id}`),
          rows.length === MOST && remark(`These are the oldest ${MOST}.`),
        ]
      : empty(
          "dead",
          "No dead letters",
          "An event that fails all its attempts is kept here, until you fix the function and redrive it.",
        );
  return () => [
    heading("Dead letters", {
      about: "Events that were given up on. Nothing in them is lost.",
      actions: letters.value?.length > 0 && [
        writeButton("Purge all", purgeAll, { shape: "trash" }),
        writeButton("Redrive all", redriveAll, { shape: "again", tone: "primary" }),
      ],
    }),
    selectionNotice(linked, href("deadletters")),
    loaded([letters], (rows) => card("", list(rows))),
  ];
}

export function deadLetterPage(view, id) {
  const letter = view.watch(path`v2/deadletters/${id}`, {}, 60_000);
  const settle = async (action) => {
    await action(only(letter.value));
    go(href("deadletters"));
  };
  let context;
  const content = (it) => {
    context ??= view.poll(() => readContext(it), 60_000);
    return parts(it, context.value ?? {});
  };
  const parts = (it, { workflow, log }) => [
    card(
      "",
      facts([
        workflow
          ? ["Workflow", named(workflow, workflowLink(workflow))]
          : ["Function", functionOf(it)],
        [
          "Trigger",
          it.kind === "async"
            ? "async call"
            : link(triggerLink({ ...it, name: it.trigger }), it.trigger),
        ],
        [
          "Topic",
          it.topic &&
            link(
              it.kind === "topic" && href("topics", it.topic, { until: it.sequence }),
              `${it.topic} #${it.sequence}`,
            ),
        ],
        ["Attempts", it.attempts],
        ["Redriven", it.redrives > 0 && plural(it.redrives, "time")],
        ["Died", when(it.died)],
        ["Trace", link(href("traces", it.id), "See its trace")],
      ]),
    ),
    h(
      ".columns",
      card(
        "Event",
        h(".stack.padded", payload(it), headerList(Object.entries(it.headers))),
        h("span.muted", bytes(it.size)),
      ),
      card(
        "Last failure",
        h(
          ".stack.padded",
          h("p.verbatim", it.message),
          it.answer && payload({ data: it.answer }),
          log?.length > 0 &&
            h(
              ".log.short",
              { tabindex: 0 },
              log.map(({ time, text }) => logLine({ time, text })),
            ),
          // No code has run for an event that could not start its run.
          !workflow &&
            link(
              functionLink({ namespace: it.namespace, name: it.function }, "code"),
              "Fix the code",
            ),
        ),
        statusBadge(it.status),
      ),
    ),
  ];
  return () => [
    heading(`Dead letter ${shortId(id)}`, {
      parent: ["Dead letters", href("deadletters")],
      state: letter.value && reason(letter.value),
      actions: letter.value && [
        writeButton(
          "Purge",
          () =>
            confirm(
              "Purge this dead letter?",
              `${letter.value.topic ? `Event ${letter.value.sequence}` : "A call"} of ${originOf(letter.value)} is dropped for good.`,
              "Purge",
              () => settle(purge),
            ),
          { shape: "trash" },
        ),
        writeButton("Redrive", () => settle(redrive), { shape: "again", tone: "primary" }),
      ],
    }),
    loaded([letter], content),
  ];
}

/** What a letter does not say: that its trigger starts runs, or what an async call raised. */
async function readContext(letter) {
  const { namespace, kind, trigger: name, status, died } = letter;
  // Its answer has no traceback, since that goes to the caller.
  if (kind === "async")
    return { log: status >= 500 ? await readCallLog({ ...letter, time: died }, MOST_LINES) : [] };
  const key = triggerKey({ kind, namespace, name });
  const trigger = (await readTriggers(namespace)).find((it) => it.key === key);
  const startsRuns = trigger?.workflow === letter.function;
  return { workflow: startsRuns && { namespace, name: letter.function } };
}

async function redrive(selection) {
  toast(
    `Redrove ${plural((await send("POST", "v2/deadletters/redrive", selection)).count, "event")}`,
  );
}

/** Letters that came after `through` were not shown to the user, and stay. */
async function purge(selection, through) {
  const { count } = await send("POST", "v2/deadletters/purge", { ...selection, through });
  toast(`Purged ${plural(count, "event")}`);
}
