// The four kinds of trigger, seen as one.

import { get } from "../core/api.js";
import { href } from "../core/routing.js";
import { keyOf } from "./resources.js";

const BUILT_IN = ["fissile", "nats", "nats-streaming", "statestore"];

export const TRIGGER_TYPES = {
  http: {
    kind: "HTTPTrigger",
    noun: "route",
    title: "HTTP route",
    collection: "v2/triggers/http",
    source: (spec) =>
      `${methodsOf(spec).join(",")} ${spec.host ?? ""}${spec.prefix ? `${spec.prefix}…` : spec.relativeurl}`,
  },
  topic: {
    kind: "MessageQueueTrigger",
    noun: "topic trigger",
    title: "Topic",
    collection: "v2/triggers/messagequeue",
    source: (spec) => spec.topic,
  },
  timer: {
    kind: "TimeTrigger",
    noun: "timer",
    title: "Timer",
    collection: "v2/triggers/time",
    source: (spec) => spec.cron,
  },
  watch: {
    kind: "KubernetesWatchTrigger",
    noun: "watch",
    title: "Kubernetes watch",
    collection: "v2/watches",
    source: (spec) => spec.type,
  },
};

export function methodsOf(spec) {
  return [...new Set([...(spec.methods ?? []), spec.method].filter(Boolean))];
}

/** The outside broker's type, or "" for Fissile's own topics. */
function brokerOf({ messageQueueType, metadata = {} }) {
  if (messageQueueType) return BUILT_IN.includes(messageQueueType) ? "" : messageQueueType;
  return Object.keys(metadata).length ? "kafka" : "";
}

export function describe(kind, resource) {
  const { spec, metadata } = resource;
  const type = TRIGGER_TYPES[kind];
  const { type: target, name, functionweights = {} } = spec.functionref;
  const workflow = target === "workflow" ? name : "";
  return {
    kind,
    type,
    resource,
    namespace: metadata.namespace,
    name: metadata.name,
    key: triggerKey({ kind, ...metadata }),
    link: triggerLink({ kind, ...metadata }),
    source: type.source(spec),
    broker: kind === "topic" ? brokerOf(spec) : "",
    functions: workflow ? [] : name ? [name] : Object.keys(functionweights),
    workflow,
    isAsync: spec.invocationMode === "async" && !workflow,
  };
}

export async function readTriggers(namespace, app) {
  const read = async ([kind, type]) =>
    (await get(type.collection, { namespace, app })).map((it) => describe(kind, it));
  return (await Promise.all(Object.entries(TRIGGER_TYPES).map(read))).flat();
}

/** Counts and dead letters tell an outside broker from a topic, although one resource serves both. */
function plainKind(kind) {
  return kind === "broker" ? "topic" : kind;
}

export function triggerKey(trigger) {
  return `${plainKind(trigger.kind)}/${keyOf(trigger)}`;
}

/** What picks out its calls and dead letters. An async route's are those of its function's queue. */
export function selectionOf({ kind, broker, namespace, name, isAsync, functions }) {
  return isAsync
    ? { namespace, kind: "async", trigger: functions.length > 1 ? "" : functions[0] }
    : { namespace, kind: broker ? "broker" : kind, trigger: name };
}

/** Such as "timer nightly", for the origin of calls or dead letters. */
export function originOf({ kind, trigger }) {
  if (kind === "async") return `async calls${trigger ? ` to ${trigger}` : ""}`;
  return `${TRIGGER_TYPES[plainKind(kind)]?.noun ?? kind ?? "trigger"} ${trigger ?? ""}`.trim();
}

export function triggerLink({ kind, namespace, name }) {
  return name && plainKind(kind) in TRIGGER_TYPES
    ? href("triggers", plainKind(kind), namespace, name)
    : null;
}

/** Where an output goes: `{broker, topic}`. `TYPE:NAME` crosses brokers. */
export function placeOf(trigger, written) {
  const [, prefix, topic] = /^(?:([a-z][-a-z0-9]*):)?(.*)$/s.exec(written);
  return { broker: prefix === "fissile" ? "" : (prefix ?? trigger.broker), topic };
}

export function isPattern(topic) {
  return /[*>]/.test(topic);
}

export function matches(pattern, topic) {
  const [wanted, given] = [pattern.split("."), topic.split(".")];
  const fits =
    wanted.at(-1) === ">" ? given.length >= wanted.length : given.length === wanted.length;
  return (
    fits && wanted.every((word, index) => word === "*" || word === ">" || word === given[index])
  );
}
