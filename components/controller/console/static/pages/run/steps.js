// A run's steps on a timeline. Each opens to its input, output, attempts and log.

import { get, getExactly } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { clock, duration, moment } from "../../core/format.js";
import { href } from "../../core/routing.js";
import { LIVE } from "../../core/view.js";
import { at, functionLink } from "../../model/resources.js";
import { RUN, STEP_BARS, STEP_TONES, barsOf, runLink, workflowLink } from "../../model/runs.js";
import { badge, link, loaded, remark } from "../../widgets/basics.js";
import { icon } from "../../widgets/icons.js";
import { jsonPayload, payload } from "../../widgets/payload.js";
import { PAGE, pagerOf } from "../../widgets/table.js";
import { timeline } from "../../widgets/timeline.js";
import { logLine, readCallLog } from "../function/logs.js";

const KINDS = {
  call: ["function", "call"],
  map: ["branches", "map over"],
  workflow: ["workflow", "workflow"],
  signal: ["signal", "signal"],
  sleep: ["timer", "sleep"],
  retry: ["again", "pause before a retry"],
  run: ["logs", "in the workflow's code"],
  code: ["logs", "the code in"],
};
// The log of each takes a request of its own.
const MOST_LOGS = 3;
const MOST_LINES = 200;

/** What a step, or a wait, is. */
export function subjectOf(namespace, { kind, target = "" }, isLinked) {
  const [shape, words] = KINDS[kind];
  const address = { namespace, name: target.split(":")[0] };
  const linkTo = { call: functionLink, code: functionLink, workflow: workflowLink }[kind];
  return h(
    "span.source",
    { class: shape },
    icon(shape),
    h("span", `${words} `, link(isLinked && linkTo?.(address), target)),
  );
}

export function stepTitle(namespace, step) {
  const { state, attempts, started, finished } = step;
  const tries = attempts.at(-1)?.attempt;
  const notes = [finished && duration(finished - started), tries > 1 && `${tries} attempts`];
  return [
    h(
      ".row",
      h("strong", step.step),
      badge({ tone: STEP_TONES[state], text: state }),
      h("span.muted", notes.filter(Boolean).join(" · ")),
    ),
    subjectOf(namespace, step),
  ];
}

/** `selection()` gives the parameters that pick the steps. Call `restart` when they change. */
export function stepList(view, address, selection) {
  const [target, params] = at(RUN, address, "steps");
  const steps = view.pages(async (cursor) => {
    const wanted = selection();
    const page = await get(target, { ...params, ...wanted, limit: PAGE, cursor });
    const isNarrowed = Object.entries(wanted).some(([name, value]) => value && name !== "folded");
    return { ...page, next: page.cursor, isNarrowed };
  }, LIVE);
  // By step, for those that are open: `{view, draw}`.
  const opened = new Map();
  const close = (name) => {
    opened.get(name)?.view.close();
    opened.delete(name);
  };
  const open = (step) => {
    const part = view.part();
    const items = step.kind === "map" && stepList(part, address, () => ({ within: step.step }));
    const draw = items
      ? () => h(".card", items.draw())
      : stepDetail(part, address, step.step, steps);
    opened.set(step.step, { view: part, draw });
  };
  const list = ({ items, isNarrowed }) => {
    for (const name of opened.keys()) if (!items.some((it) => it.step === name)) close(name);
    if (!items.length) return remark(isNarrowed ? "No step matches." : "It has no steps yet.");
    const { ruler, row } = timeline(items.flatMap(barsOf), { ...STEP_BARS, muted: "Abandoned" });
    const isAlone = isNarrowed && items.length === 1;
    const line = (step) =>
      row(
        {
          // A row is made anew when a filter leaves it alone, and then starts open.
          key: `${step.step} ${isAlone}`,
          drawn: (details, isNew) => isNew && (close(step.step), (details.open = isAlone)),
          ontoggle: ({ target: details }) => (close(step.step), details.open && open(step)),
        },
        stepTitle(address.namespace, step),
        barsOf(step),
        opened.get(step.step)?.draw(),
      );
    return [h(".timeline", ruler, items.map(line)), pagerOf(steps)];
  };
  return { restart: steps.restart, draw: () => loaded([steps], list) };
}

function stepDetail(view, address, name, steps) {
  const { namespace } = address;
  const [target, params] = at(RUN, address, "steps");
  let [step, values, stamp] = [null, null, null];
  const source = view.poll(async () => {
    // Its values may be large, so they are read again only when the step has moved on.
    const now = JSON.stringify(steps.value?.items.find((it) => it.step === name));
    if (now !== stamp) {
      [step = step] = (await getExactly(target, { ...params, step: name, io: true })).items;
      [values, stamp] = [step && valuesOf(step), now];
    }
    if (!step) return undefined;
    // Attempts in the workflow's own instance may share a call, and so its log.
    const calls = new Map(
      step.attempts.filter((it) => it.function).map((it) => [it.invocation, it]),
    );
    const logs = [...calls.values()].slice(-MOST_LOGS).map(async (it) => {
      const call = { namespace, function: it.function, id: it.invocation, time: step.started };
      return [it, await readCallLog(call, MOST_LINES)];
    });
    return { step, values, logs: new Map(await Promise.all(logs)) };
  }, LIVE);
  return () =>
    loaded([source], ({ step: it, values: shown, logs }) => [
      shown,
      it.attempts.map((attempt) => drawAttempt(namespace, it, attempt, logs.get(attempt))),
    ]);
}

function valuesOf({ kind, state, input, output }) {
  const value = (label, it) =>
    h(
      ".stack.attempt",
      { role: "group", "aria-label": label },
      h("span.muted", label),
      jsonPayload(it),
    );
  return h(
    ".columns",
    ["call", "workflow"].includes(kind) && value("Input", input),
    state === "succeeded" && kind !== "sleep" && value("Output", output),
  );
}

function drawAttempt(namespace, { kind }, attempt, log = []) {
  const { started, finished, error, invocation } = attempt;
  const callee = attempt.function && { namespace, name: attempt.function };
  return h(
    ".stack.attempt",
    h(
      ".row.links",
      h("b", `Attempt ${attempt.attempt}`),
      h(
        "time.muted",
        { title: moment(started) },
        clock(started),
        finished && ` · ${duration(finished - started)}`,
      ),
      callee && link(functionLink(callee), callee.name),
      callee && link(href("traces", invocation), "Trace"),
      kind === "workflow" && link(runLink({ namespace, name: invocation }), "Open the child run"),
    ),
    error && h("pre.bad.verbatim", [error.type, error.message].filter(Boolean).join(": ")),
    // In code, it is what rebuilds an exception.
    error?.data && kind === "call" && !error.message.includes(error.data.trim()) && payload(error),
    log.length > 0 && [
      kind === "run" &&
        h("span.muted", "The log of the call that ran it, which may have run other steps too:"),
      h(
        ".log.short",
        { tabindex: 0 },
        log.map(({ time, text }) => logLine({ time, text })),
      ),
    ],
  );
}
