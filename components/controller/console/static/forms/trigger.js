// The forms for each kind of trigger.

import { get, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { plural } from "../core/format.js";
import { href } from "../core/routing.js";
import { FUNCTION, WORKFLOW, at } from "../model/resources.js";
import { TRIGGER_TYPES, selectionOf, triggerLink } from "../model/triggers.js";
import { ask, showDialog } from "../widgets/dialog.js";
import { icon } from "../widgets/icons.js";
import { toast } from "../widgets/toasts.js";
import { Form } from "./fields.js";
import { createResource, deleteResource, editResource } from "./resource.js";

const METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
const BROKERS = {
  "": "Fissile's own topics",
  kafka: "Kafka",
  rabbitmq: "RabbitMQ",
  redis: "Redis list",
  "redis-streams": "Redis stream",
  mqtt: "MQTT",
  "nats-jetstream": "NATS JetStream",
  "azure-servicebus": "Azure Service Bus",
  "azure-storage-queue": "Azure Storage Queue",
};

const isOutside = ({ spec }) =>
  Boolean(spec?.messageQueueType || Object.keys(spec?.metadata ?? {}).length);
const isWorkflow = ({ spec }) => spec?.functionref?.type === "workflow";
const isWeighted = ({ spec }) => spec?.functionref?.type === "function-weights";

const DELIVERY = [
  { label: "Response topic", path: "spec.respTopic", hint: "Each answer is published here." },
  {
    label: "Retries",
    path: "spec.maxRetries",
    type: "number",
    example: "4",
    hint: "After them, the event is a dead letter.",
  },
  { label: "Error topic", path: "spec.errorTopic", more: true },
  { label: "Oldest event to deliver", path: "spec.maxAge", example: "24h", more: true },
  { label: "First wait before a retry", path: "spec.backoffBase", example: "1s", more: true },
  { label: "Longest wait before a retry", path: "spec.backoffCap", example: "5m", more: true },
];

const KINDS = {
  http: {
    about: "Call a function for each request to a path.",
    start: { methods: ["GET"] },
    fields: [
      { label: "Path", path: "spec.relativeurl", example: "/orders/{id}" },
      { label: "Methods", path: "spec.methods", type: "some", options: METHODS },
      {
        label: "Answer",
        path: "spec.invocationMode",
        options: {
          "": "With the function's answer",
          sync: "With the function's answer, whatever the caller asks",
          async: "At once, and call durably",
        },
      },
      { label: "Or every path under", path: "spec.prefix", example: "/api/", more: true },
      { label: "Host", path: "spec.host", more: true },
      { label: "Keep the prefix in the path", path: "spec.keepPrefix", type: "switch", more: true },
      { label: "Ask for no login", path: "spec.skipLogin", type: "switch", more: true },
    ],
  },
  topic: {
    about: "Call a function for each event on a topic, here or at an outside broker.",
    fields: [
      { label: "Topic", path: "spec.topic", required: true, example: "orders.placed" },
      { label: "Broker", path: "spec.messageQueueType", options: BROKERS },
      {
        label: "Begin with",
        path: "spec.start",
        options: { now: "New events", earliest: "The oldest event" },
      },
      {
        label: "Broker settings",
        path: "spec.metadata",
        type: "pairs",
        example: "bootstrapServers=kafka:9092",
        when: isOutside,
      },
      { label: "Secret with its credentials", path: "spec.secret", when: isOutside },
      ...DELIVERY,
      { label: "Filter", path: "spec.filter", wide: true, more: true },
      { label: "Most calls at once", path: "spec.maxConcurrency", type: "number", more: true },
      { label: "Most events a second", path: "spec.rate", type: "number", more: true },
      {
        label: "Events in a batch",
        path: "spec.batchSize",
        type: "number",
        example: "1",
        more: true,
      },
      { label: "In order for each key", path: "spec.ordered", type: "switch", more: true },
    ],
    start: { start: "now" },
  },
  timer: {
    about: "Call a function on a schedule.",
    fields: [
      {
        label: "Schedule",
        path: "spec.cron",
        required: true,
        example: "0 9 * * 1-5",
        hint: "A cron line, or such as @every 5m.",
      },
      {
        label: "Time zone",
        path: "spec.timezone",
        example: "Europe/Paris",
        suggest: () => Intl.supportedValuesOf("timeZone"),
      },
      ...DELIVERY,
      {
        label: "Missed ticks to run",
        path: "spec.catchUp",
        options: ["latest", "all", "none"],
        more: true,
      },
      {
        label: "While the last still runs",
        path: "spec.overlap",
        options: ["queue", "skip", "allow"],
        more: true,
      },
    ],
    start: { catchUp: "latest", overlap: "queue" },
  },
  watch: {
    about: "Call a function when an object in a cluster changes.",
    fields: [
      { label: "Kind of object", path: "spec.type", required: true, example: "pod" },
      { label: "Label selector", path: "spec.selector", example: "app=shop" },
      {
        label: "Changes",
        path: "spec.events",
        type: "some",
        options: ["ADDED", "MODIFIED", "DELETED"],
        hint: "With none chosen, all.",
      },
      ...DELIVERY,
      { label: "Field selector", path: "spec.fieldSelector", more: true },
      { label: "Filter", path: "spec.filter", more: true },
    ],
  },
};

async function fieldsOf(kind) {
  const [functions, workflows] = await Promise.all([
    get(FUNCTION.collection),
    get(WORKFLOW.collection),
  ]);
  const suggest = (document) =>
    (isWorkflow(document) ? workflows : functions)
      .filter((it) => it.metadata.namespace === document.metadata?.namespace)
      .map((it) => it.metadata.name);
  const byName = (document) => !isWeighted(document) && !isWorkflow(document);
  return [
    {
      label: "Target",
      path: "spec.functionref.type",
      options: { name: "Call a function", workflow: "Start a run of a workflow" },
      when: (document) => workflows.length > 0 && !isWeighted(document),
    },
    { label: "Function", path: "spec.functionref.name", required: true, suggest, when: byName },
    { label: "Workflow", path: "spec.functionref.name", required: true, suggest, when: isWorkflow },
    {
      label: "Run's id",
      path: "spec.runId",
      example: "data.id",
      hint: "Where an event has it. Each id starts one run.",
      when: isWorkflow,
    },
    {
      label: "Functions and their weights",
      path: "spec.functionref.functionweights",
      type: "weights",
      when: isWeighted,
    },
    ...KINDS[kind].fields,
    { label: "Function's alias", path: "spec.functionref.alias", more: true, when: byName },
    { label: "Or its version", path: "spec.functionref.version", more: true, when: byName },
  ];
}

/** `known` may hold a `namespace`, a `function` and a `topic` to start from. */
export async function createTrigger(kind, known = {}) {
  const spec = {
    ...KINDS[kind].start,
    functionref: { type: "name", name: known.function },
    topic: known.topic,
  };
  const metadata = known.namespace ? { namespace: known.namespace } : {};
  createResource(TRIGGER_TYPES[kind], await fieldsOf(kind), { metadata, spec }, (made) =>
    triggerLink({ kind, ...made }),
  );
}

export function chooseTrigger(known) {
  const choice = ([kind, { about }]) =>
    h(
      "button.option",
      { type: "button", onclick: () => createTrigger(kind, known) },
      h(".emblem", icon(kind)),
      h("strong", TRIGGER_TYPES[kind].title),
      h("span.muted", about),
    );
  showDialog("New trigger", () => h(".body.options", Object.entries(KINDS).map(choice)));
}

export async function editTrigger(trigger) {
  const fields = await fieldsOf(trigger.kind);
  const losses = async (old, { spec }) => {
    const moves = ["topic", "messageQueueType"].some((it) => spec[it] !== old.spec[it]);
    if (!moves) return [];
    const letters = await deadLettersOf(trigger);
    return [
      letters > 0 &&
        `Its ${plural(letters, "dead letter")} from ${old.spec.topic} could no longer be redriven.`,
      trigger.broker &&
        `What it has taken from ${old.spec.topic} and not yet delivered becomes dead letters.`,
    ];
  };
  await editResource(
    trigger.type,
    (old) => fields.map((it) => onceStarted(it, old)),
    trigger,
    losses,
  );
}

/** Where a trigger begins counts only when it first reads a topic. */
function onceStarted(field, old) {
  if (field.path !== "spec.start") return field;
  const fixed = ({ spec }) => spec?.topic === old.spec.topic;
  const advice = `It has begun already.${isOutside(old) ? "" : " Replay delivers earlier events."}`;
  return { ...field, fixed, hint: (document) => fixed(document) && advice };
}

async function deadLettersOf(trigger) {
  if (trigger.kind === "http") return 0;
  return (await get("v2/deadletters/counts", selectionOf(trigger))).triggers[0]?.count ?? 0;
}

export async function deleteTrigger(trigger) {
  const { kind, broker, source } = trigger;
  const letters = await deadLettersOf(trigger);
  const consequences = [
    kind === "http"
      ? `Requests to ${source} no longer reach it.`
      : `Nothing is called for ${source} through it any more.`,
    broker && "What it has taken from the broker and not yet delivered becomes dead letters.",
    letters > 0 &&
      `Its ${plural(letters, "dead letter")} can be redriven only once a trigger has its name again.`,
  ];
  await deleteResource(trigger.type, trigger, consequences, href("triggers"));
}

export async function setPaused(trigger, paused) {
  await send("PATCH", ...at(trigger.type, trigger), { spec: { paused } });
  toast(`${paused ? "Paused" : "Resumed"} ${trigger.name}`);
}

export function replayTrigger(trigger) {
  const form = new Form(
    [
      { label: "Since", path: "since", example: "2h, or 2030-01-31T09:00:00Z" },
      { label: "Or from sequence", path: "from_sequence", type: "number" },
    ],
    {},
  );
  ask({
    title: `Replay ${trigger.name}`,
    verb: "Replay",
    body: (error) => [
      h("p", "The function is called again for every event from that point on."),
      form.draw(error),
    ],
    submit: async () => {
      await send("POST", ...at(trigger.type, trigger, "replay"), form.document);
      toast(`Replaying ${trigger.name}`);
    },
  });
}
