// One trigger: its load, its settings, and its controls.

import { get, send } from "../core/api.js";
import { reworded } from "../core/words.js";
import { h } from "../core/dom.js";
import { duration, moment, momentIn } from "../core/format.js";
import { href } from "../core/routing.js";
import { LIVE } from "../core/view.js";
import { deleteTrigger, editTrigger, replayTrigger, setPaused } from "../forms/trigger.js";
import { watchLoads } from "../model/loads.js";
import { stateOf } from "../model/problems.js";
import { at, labelOf } from "../model/resources.js";
import { TRIGGER_TYPES, describe, isPattern, placeOf, selectionOf } from "../model/triggers.js";
import {
  card,
  facts,
  heading,
  link,
  loaded,
  notice,
  remark,
  when,
  writeButton,
} from "../widgets/basics.js";
import { toast } from "../widgets/toasts.js";
import { loadTiles } from "./function/overview.js";
import { callTable } from "./traces.js";
import { functionLinks } from "./triggers.js";

export function triggerPage(view, kind, namespace, name) {
  if (!Object.hasOwn(TRIGGER_TYPES, kind)) return null;
  const address = { namespace, name };
  const resource = view.watch(...at(TRIGGER_TYPES[kind], address), LIVE);
  const loads = watchLoads(view, namespace);
  // Which calls are its own is known once it has been read.
  let [selection, calls] = [null, null];
  const readCalls = () => get("v2/invocations", { ...selection, limit: 15 });
  const schedule = kind === "timer" && view.watch("v2/schedule", { ...address, count: 1 }, LIVE);
  const status = kind === "http" && view.watch("v2/status");
  const content = (trigger) => {
    const load = loads.ofTrigger(trigger);
    selection = selectionOf(trigger);
    calls ??= view.poll(readCalls, LIVE);
    const { tone, text, detail } = stateOf(trigger.resource, load);
    const trouble =
      text === "Paused"
        ? `${detail || "It is paused."} Resume it to deliver events.`
        : detail || reworded(load.waiting);
    return [
      trouble && notice(tone === "bad" ? tone : "warn", h("span.verbatim", trouble)),
      loadTiles(load, selection),
      trigger.isAsync &&
        h(
          "p.muted",
          "It stores each call and answers at once. The figures and calls here are those of every async call to its function.",
        ),
      card("Settings", settings(trigger, load, schedule.value?.times[0], status.value?.router)),
      card(
        "Latest calls",
        loaded([calls], (rows) =>
          rows.length ? callTable(rows) : remark("It has made no calls yet."),
        ),
      ),
    ];
  };
  return () => {
    const trigger = resource.value && describe(kind, resource.value);
    return [
      heading(labelOf(address), {
        parent: ["Triggers", href("triggers")],
        state: trigger && stateOf(trigger.resource, loads.ofTrigger(trigger)),
        actions: trigger && controls(trigger),
      }),
      loaded([resource], () => content(trigger)),
    ];
  };
}

function controls(trigger) {
  const {
    kind,
    broker,
    resource: {
      spec: { paused },
    },
  } = trigger;
  const run = async () => {
    await send("POST", ...at(trigger.type, trigger, "run"));
    toast(`Fired ${trigger.name}`);
  };
  return [
    kind !== "http" &&
      writeButton(paused ? "Resume" : "Pause", () => setPaused(trigger, !paused), {
        shape: paused ? "play" : "pause",
        tone: paused && "primary",
      }),
    kind === "topic" &&
      !broker &&
      writeButton("Replay", () => replayTrigger(trigger), { shape: "again" }),
    kind === "timer" && writeButton("Run now", run, { shape: "play" }),
    writeButton("Edit", () => editTrigger(trigger), { shape: "edit" }),
    writeButton("Delete", () => deleteTrigger(trigger), { shape: "trash" }),
  ];
}

function settings(trigger, load, nextTick, router) {
  const {
    kind,
    broker,
    source,
    resource: { metadata, spec },
  } = trigger;
  const topicLink = (place) =>
    link(!place.broker && !isPattern(place.topic) && href("topics", place.topic), place.topic);
  const output = (written) => written && topicLink(placeOf(trigger, written));
  const plain = (value) => value && h("code", String(value));
  return facts([
    [trigger.type.title, kind === "topic" ? topicLink({ broker, topic: source }) : plain(source)],
    [trigger.workflow ? "Starts" : "Calls", functionLinks(trigger)],
    ["Run's id", plain(spec.runId)],
    ["Address", router && plain(router + (spec.prefix || spec.relativeurl))],
    ["Answers", spec.invocationMode === "async" && "At once; the call is durable"],
    ["Broker", broker],
    ["Time zone", spec.timezone],
    [
      "Next tick",
      nextTick &&
        !spec.paused &&
        h("time", { title: moment(nextTick) }, momentIn(nextTick, spec.timezone)),
    ],
    ["Response topic", output(spec.respTopic)],
    ["Error topic", output(spec.errorTopic)],
    ["Retries", kind !== "http" && (spec.maxRetries ?? 4)],
    ["Filter", plain(spec.filter)],
    ["Selector", plain(spec.selector)],
    ["Order", spec.ordered && "For each key"],
    ["Most calls at once", spec.maxConcurrency],
    ["Most events a second", spec.rate],
    ["Batch", spec.batchSize > 1 && spec.batchSize],
    ["Oldest waiting event", load.backlog > 0 && load.oldest_age > 0 && duration(load.oldest_age)],
    ["Created", when(metadata.creationTimestamp)],
  ]);
}
