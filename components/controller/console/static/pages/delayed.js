// Events and calls that wait for their time.

import { get, path, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes, moment, plural } from "../core/format.js";
import { href, param, setParam } from "../core/routing.js";
import { isLimited, scope, session } from "../core/session.js";
import { LIVE } from "../core/view.js";
import { reworded } from "../core/words.js";
import { functionLink } from "../model/resources.js";
import {
  card,
  heading,
  link,
  loaded,
  named,
  notice,
  picker,
  remark,
  until,
  when,
  writeButton,
} from "../widgets/basics.js";
import { confirm } from "../widgets/dialog.js";
import { PAGE, pagerOf, table } from "../widgets/table.js";
import { toast } from "../widgets/toasts.js";

const CALLS = "v2/delayed/calls";
const ofTopic = (name) => path`v2/topics/${name}/delayed`;

export function delayedPage(view) {
  const topics = view.watch("v2/topics");
  // A limited token may read only the topics that it names, and those one at a time.
  const isWhole = async () => !isLimited(session.grant ?? (await get("v2/token")));
  const summary = view.poll(async () => ((await isWhole()) ? get("v2/delayed") : null));
  const events = view.pages(async (after) => {
    const topic = param("topic");
    if (topic) return get(ofTopic(topic), { limit: PAGE, after });
    return (await isWhole()) ? get("v2/delayed/events", { limit: PAGE, after }) : null;
  }, LIVE);
  const calls = view.pages((after) => get(CALLS, { ...scope(), limit: PAGE, after }), LIVE);
  const chooseTopic = (name) => {
    setParam("topic", name);
    events.restart();
  };
  return () => {
    const topic = param("topic");
    const names = (topics.value ?? []).map(({ name }) => [name, name]);
    const where = session.grant?.namespace || session.namespace;
    return [
      heading("Delayed", {
        about: "Events and calls that wait for their time, in the order in which they came.",
      }),
      summary.value?.problems.map((it) => notice("bad", h("span.sentence", reworded(it)))),
      card("Events", list(events, EVENT_COLUMNS, "event"), [
        topic && cancelAll(events, "event", `for topic ${topic}`, ofTopic(topic)),
        picker(
          "Show topic",
          topic,
          [["", isLimited() ? "Choose a topic" : "All topics"], ...names],
          chooseTopic,
        ),
      ]),
      card(
        "Calls",
        list(calls, CALL_COLUMNS, "call"),
        cancelAll(
          calls,
          "call",
          where ? `in namespace ${where}` : "in every namespace",
          CALLS,
          scope(),
        ),
      ),
    ];
  };
}

function list(source, columns, noun) {
  return loaded([source], (page) => {
    if (!page) return remark("This token reads only the topics that it names, one at a time.");
    const rows = page.items.length
      ? table(columns, page.items, (it) => `${it.topic} ${it.id}`)
      : remark(`No ${page.total ? "further " : ""}${noun}s are delayed.`);
    return [rows, pagerOf(source)];
  });
}

function columnsOf(noun, subject, placeOf) {
  const cancel = (it) =>
    confirm(
      `Cancel this ${noun}?`,
      [
        h("code", it.id),
        `It is due on ${moment(it.due)}, and will never reach ${it.topic || it.function}.`,
      ],
      `Cancel the ${noun}`,
      async () => {
        const [target, params] = placeOf(it);
        await send("DELETE", target, { ...params, id: it.id });
        toast(`Cancelled 1 ${noun}`);
      },
    );
  return [
    { ...subject, style: "names" },
    {
      title: "Id",
      style: "names minor",
      cell: (it) => link(href("traces", it.id), h("code", it.id)),
    },
    { title: "Due", cell: (it) => until(it.due) },
    { title: "At", style: "minor muted", cell: (it) => moment(it.due) },
    { title: "Size", style: "number minor", cell: (it) => bytes(it.size) },
    { title: "Came", style: "end minor", cell: (it) => when(it.accepted) },
    {
      title: "",
      style: "end",
      cell: (it) =>
        (it.topic || it.function) &&
        writeButton("Cancel", () => cancel(it), { about: it.id, shape: "close", bare: true }),
    },
  ];
}

const EVENT_COLUMNS = columnsOf(
  "event",
  { title: "Topic", cell: (it) => named({ name: it.topic }, href("topics", it.topic)) },
  (it) => [ofTopic(it.topic), {}],
);
const CALL_COLUMNS = columnsOf(
  "call",
  {
    title: "Function",
    cell: ({ namespace, function: label }) =>
      label
        ? named({ namespace, name: label }, functionLink({ namespace, name: label.split(":")[0] }))
        : h("span.muted", "Deleted"),
  },
  ({ namespace }) => [CALLS, { namespace }],
);

function cancelAll(source, noun, where, target, params) {
  const total = source.value?.total;
  const cancel = async () => {
    let [after, all] = [0, 0];
    do {
      const { cancelled, next } = await send("DELETE", target, { ...params, all: true, after });
      [after, all] = [next, all + cancelled];
    } while (after);
    toast(`Cancelled ${plural(all, noun)}`);
    source.restart();
  };
  const question = () =>
    confirm(
      `Cancel ${plural(total, `delayed ${noun}`)}?`,
      `All that wait ${where} are dropped for good.`,
      "Cancel them",
      cancel,
    );
  return total > 0 && writeButton("Cancel all", question, { about: `${noun}s`, shape: "trash" });
}
