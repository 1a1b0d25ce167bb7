// One topic: its events, and a way to publish one.

import { Refusal, batches, open, path, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes, clock, count, duration, moment, some } from "../core/format.js";
import { href, param, setParam } from "../core/routing.js";
import { may } from "../core/session.js";
import { LIVE } from "../core/view.js";
import { Form } from "../forms/fields.js";
import { deleteTopic, editTopic } from "../forms/topic.js";
import { createTrigger } from "../forms/trigger.js";
import { topicState } from "../model/problems.js";
import { keyOf } from "../model/resources.js";
import {
  button,
  card,
  empty,
  facts,
  heading,
  link,
  loaded,
  notice,
  when,
  writeButton,
} from "../widgets/basics.js";
import {
  headerList,
  jsonPayload,
  lineOfField,
  parseHeaders,
  payload,
  preview,
  withContentType,
} from "../widgets/payload.js";
import { toast } from "../widgets/toasts.js";
import { readers } from "./topics.js";

const PAGE = 25;
// Fewer where events are large, since a page is read whole.
const PAGE_BYTES = 4 << 20;
// Costs no request while the topic has not moved.
const CHECK_EVERY = 250;
const MISFIT = /^the event does not fit the schema.*? of topic '[^']*': (.*)/s;
const BODY = { label: "Body", path: "body", type: "lines", example: '{"id": 1}' };
const FIELDS = [
  { label: "Key", path: "key", more: true, hint: "Orders events." },
  { label: "Id", path: "id", more: true, hint: "Drops a repeat." },
  { label: "Delay", path: "delay", more: true, example: "90s, 12h or 7d" },
  { label: "Headers", path: "headers", type: "lines", example: "Name: value", more: true },
];

export function topicPage(view, name) {
  const topic = view.watch(path`v2/topics/${name}`, {}, LIVE);
  let [events, publish] = [null, null];
  // Not before the topic is known to exist, because reading a topic creates it.
  const content = (it) =>
    h(
      ".columns.uneven",
      (events ??= browser(view, topic))(),
      h(
        ".stack",
        may("publish") && (publish ??= publisher(topic))(),
        card("About", about(it)),
        it.schema && schemaCard(it),
      ),
    );
  return () => [
    heading(name, {
      parent: ["Topics", href("topics")],
      state: topic.value && topicState(topic.value),
      actions: topic.value && [
        writeButton("Add trigger", () => createTrigger("topic", { topic: name }), {
          shape: "plus",
        }),
        writeButton("Settings", () => editTopic(topic.value), { shape: "edit" }),
        writeButton("Delete", () => deleteTopic(topic.value), { shape: "trash" }),
      ],
    }),
    loaded([topic], content),
  ];
}

/** The newest events, or those up to the sequence in the link. */
function browser(view, topic) {
  let read = {};
  const source = view.poll(async () => {
    if (!topic.value) return [];
    const { name, events, bytes: size, first_sequence, last_sequence } = topic.value;
    const last = Math.min(parseInt(param("until")) || Infinity, last_sequence);
    const length = Math.min(PAGE, Math.ceil((PAGE_BYTES * events) / (size || 1)));
    const first = Math.max(last - length + 1, first_sequence);
    if (!events || last < first) return [];
    if (read.first !== first || read.last !== last) {
      const found = [];
      for await (const batch of batches(
        await open("GET", path`v2/topics/${name}/events`, { from: first, count: last - first + 1 }),
      ))
        found.push(...batch);
      // A stream that was cut short is read again.
      read = { first, last: Math.min(last, found.at(-1)?.sequence ?? 0), found: found.reverse() };
    }
    return read.found;
  }, CHECK_EVERY);
  const turnTo = (sequence) => {
    setParam("until", sequence);
    source.refresh();
  };
  const row = (event) => {
    const { name } = topic.value;
    // An event that is being read must not scroll away.
    const onclick = () => param("until") || setParam("until", read.last);
    return h(
      "details.event",
      { key: event.sequence },
      h(
        "summary",
        { onclick },
        h("span.muted", `#${event.sequence}`),
        h("code", preview(event)),
        h("time.muted", { title: moment(event.time) }, clock(event.time)),
      ),
      h(
        ".stack.padded",
        payload(event),
        headerList([
          ...["key", "id"].filter((it) => event[it]).map((it) => [it, event[it]]),
          ...Object.entries(event.headers),
        ]),
        link(href("traces", `${name}:${event.sequence}`), "What happened to it?"),
      ),
    );
  };
  const rows = new WeakMap();
  const drawn = (found) => rows.get(found) ?? rows.set(found, found.map(row)).get(found);
  const none = () =>
    param("until")
      ? empty("topic", "Those events are gone", "They are older than the topic keeps.")
      : empty("topic", "No events", "Publish one, and it appears here.");
  return () =>
    card(
      "Events",
      loaded([source], (found) => (found.length ? drawn(found) : none())),
      [
        param("until")
          ? button("Back to live", () => turnTo(""), { shape: "play" })
          : h("span.badge.good", "Live"),
        button("Older", () => turnTo(read.first - 1), {
          repeats: true,
          disabled: !(read.first > topic.value.first_sequence),
        }),
      ],
    );
}

/** For a typed topic, it starts from an event that fits. */
function publisher(topic) {
  const { name, schema, example } = topic.value;
  const exampleOf = (it) => JSON.stringify(it, null, 2);
  // What the schema had against the body that was sent: `{problem, line}`.
  let misfit = null;
  const changed = () => (misfit = null);
  const typed = { ...BODY, type: "code", filename: () => ".json", faultyLine: () => misfit?.line };
  const form = new Form(
    [{ ...(schema ? typed : BODY), changed }, ...FIELDS],
    example === null ? {} : { body: exampleOf(example) },
  );
  const publish = async () => {
    const { body = "", headers = "", ...options } = form.document;
    const header = withContentType(parseHeaders(headers), body).map((pair) => pair.join(":"));
    misfit = null;
    try {
      const target = path`v2/topics/${name}/events`;
      announce(await send("POST", target, { ...options, header }, new Blob([body])));
    } catch (error) {
      const problem = error instanceof Refusal && MISFIT.exec(error.message)?.[1];
      if (!problem) throw error;
      const line = problem.startsWith("the body")
        ? /line (\d+) column/.exec(problem)?.[1]
        : lineOfField(body, problem);
      misfit = { problem, line };
    }
  };
  const reset = () => (
    changed(),
    form.load({ ...form.document, body: exampleOf(topic.value.example) })
  );
  return () =>
    card(
      "Publish an event",
      [
        misfit && notice("bad", h("span", "Not published: ", h("b", misfit.problem))),
        h(".padded", form.draw()),
      ],
      [
        topic.value.example !== null && button("Example", reset, { tone: "quiet" }),
        button("Publish", publish, { shape: "send", tone: "primary" }),
      ],
    );
}

function announce({ sequence, duplicate, due }) {
  if (duplicate)
    toast(`Not stored: ${sequence ? `event ${sequence}` : "an earlier event"} has this id`, "warn");
  else toast(due ? `Delayed until ${moment(due)}` : `Published event ${sequence}`);
}

function schemaCard({ schema, schemas }) {
  const others = schemas.slice(1).map(keyOf);
  return card(
    "Schema",
    h(
      ".stack.padded",
      jsonPayload(schema),
      others.length > 0 && h("p.muted.verbatim", `Events must also fit ${some(others)}.`),
    ),
  );
}

function about(topic) {
  return facts([
    ["Events", count(topic.events)],
    ["Size", `${bytes(topic.bytes)} of ${bytes(topic.settings.size)}`],
    ["Oldest", topic.events > 0 && when(topic.oldest)],
    ["Kept for", duration(topic.settings.retention)],
    ["Read by", readers(topic)],
    ["Delayed events", link(href("delayed", { topic: topic.name }), "See them")],
    ["NATS subject", h("code", `topics.${topic.name}`)],
  ]);
}
