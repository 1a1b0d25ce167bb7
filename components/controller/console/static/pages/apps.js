// The apps, and all the parts of one.

import { get, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { href } from "../core/routing.js";
import { scope } from "../core/session.js";
import { buildGraph, flowsOf } from "../map/graph.js";
import { viewport } from "../map/viewport.js";
import { watchLoads } from "../model/loads.js";
import { problemsIn } from "../model/problems.js";
import {
  FUNCTION,
  WORKFLOW,
  appLink,
  at,
  documentOf,
  health,
  keyOf,
  labelOf,
} from "../model/resources.js";
import { workflowLink } from "../model/runs.js";
import { TRIGGER_TYPES, matches, readTriggers } from "../model/triggers.js";
import {
  badge,
  card,
  empty,
  figure,
  filterBox,
  filterTest,
  heading,
  link,
  loaded,
  named,
  notice,
  statusBadge,
  writeButton,
} from "../widgets/basics.js";
import { payload } from "../widgets/payload.js";
import { table } from "../widgets/table.js";
import { functionTable } from "./functions.js";
import { map } from "./map.js";
import { KEYSPACE_COLUMNS } from "./state.js";
import { TOPIC_COLUMNS } from "./topics.js";
import { triggerTable } from "./triggers.js";

const TRIGGER_CARDS = {
  http: "Routes",
  topic: "Topic triggers",
  timer: "Timers",
  watch: "Watches",
};

function partsColumn(title, ...types) {
  const number = ({ parts }) => types.reduce((sum, { kind }) => sum + (parts[kind] ?? 0), 0);
  return { title, style: "number minor", cell: (it) => figure(number(it)), order: number };
}

const APP_COLUMNS = [
  { title: "Name", style: "names", cell: (it) => named(it, appLink(it)), order: (it) => it.name },
  { title: "Stage", style: "names", cell: (it) => it.stage || figure(0), order: (it) => it.stage },
  partsColumn("Functions", FUNCTION),
  partsColumn("Routes", TRIGGER_TYPES.http),
  partsColumn("Other triggers", TRIGGER_TYPES.topic, TRIGGER_TYPES.timer, TRIGGER_TYPES.watch),
  partsColumn("Workflows", WORKFLOW),
];
const WORKFLOW_COLUMNS = [
  {
    title: "Workflow",
    style: "names",
    cell: ({ metadata }) => named(metadata, workflowLink(metadata)),
  },
  { title: "Status", cell: (it) => badge(health(it)) },
  {
    title: "",
    style: "end minor",
    cell: ({ metadata }) =>
      h(
        ".row.links",
        link(workflowLink(metadata, "Running"), "Running"),
        link(workflowLink(metadata, "Failed"), "Failed"),
      ),
  },
];

function noApp(title) {
  const advice = "An app is Python with decorators, deployed as functions and triggers.";
  return card("", empty("app", title, advice, { command: "fissile init --app" }));
}

export function appsPage(view) {
  const apps = view.watch("v2/apps", scope());
  const list = (all) => {
    const passes = filterTest();
    const rows = all.filter((it) => passes(keyOf(it)));
    return all.length
      ? card("All apps", table(APP_COLUMNS, rows, keyOf), filterBox("Filter apps"))
      : noApp("No apps yet");
  };
  return () => [heading("Apps"), loaded([apps], list)];
}

export function appPage(view, namespace, name) {
  const own = { namespace, app: name };
  const functions = view.watch(FUNCTION.collection, own);
  const triggers = view.poll(() => readTriggers(namespace, name));
  const workflows = view.watch(WORKFLOW.collection, own);
  const topics = view.watch("v2/topics");
  const keyspaces = view.watch("v2/keyspaces", { namespace });
  const loads = watchLoads(view, namespace);
  const [canvas, document] = [viewport(), openApi(view, documentOf({ namespace, name }))];
  const content = () => {
    if (!functions.value.length) return noApp(`No app ${name} in namespace ${namespace}`);
    const parts = {
      functions: functions.value,
      triggers: triggers.value,
      workflows: workflows.value,
    };
    const nodes = buildGraph(parts.functions, parts.triggers, parts.workflows);
    // Only the app's were read, so nothing is known against other functions.
    for (const node of nodes) node.isAbsent = false;
    const patterns = nodes.filter((it) => it.shape === "topic").map((it) => it.label);
    const used = topics.value.filter((it) => patterns.some((one) => matches(one, it.name)));
    const state = keyspaces.value.filter((it) =>
      parts.functions.some(({ spec }) => spec.state?.keyspace === it.name),
    );
    const [flows] = map(flowsOf(nodes), loads, problemsIn({ ...parts, loads }), canvas);
    const part = (title, rows, draw) => rows.length > 0 && card(title, draw(rows));
    return [
      flows,
      Object.entries(TRIGGER_CARDS).map(([kind, title]) =>
        part(
          title,
          parts.triggers.filter((it) => it.kind === kind),
          (rows) => triggerTable(rows, loads),
        ),
      ),
      part("Functions", parts.functions, (rows) => functionTable(rows, loads)),
      part("Workflows", parts.workflows, (rows) =>
        table(WORKFLOW_COLUMNS, rows, (it) => it.metadata.name),
      ),
      part("Topics", used, (rows) => table(TOPIC_COLUMNS, rows, (it) => it.name)),
      part("State", state, (rows) => table(KEYSPACE_COLUMNS, rows, keyOf)),
      document(parts.triggers),
    ];
  };
  return () => {
    const stage = functions.value?.[0]?.metadata.labels["fissile.io/stage"];
    return [
      heading(stage ? name : labelOf({ namespace, name }), {
        parent: ["Apps", href("apps")],
        state: stage && { tone: "accent", text: `Stage ${stage}` },
      }),
      loaded([functions, triggers, workflows, topics, keyspaces], content),
    ];
  };
}

/** The app's own code makes the document, so to show it here takes a call. */
function openApi(view, address) {
  const router = view.poll(async () => (await get("v2/status")).router, 60_000);
  let answer = null;
  return (triggers) => {
    const route = triggers.find((it) => it.kind === "http" && it.functions[0] === address.name);
    if (!route) return null;
    const { relativeurl, host } = route.resource.spec;
    const url =
      router.value &&
      Object.assign(new URL(router.value + relativeurl), host && { hostname: host }).href;
    const show = async () => (answer = await send("POST", ...at(FUNCTION, address, "call"), {}));
    return card(
      "OpenAPI document",
      h(
        ".stack.padded",
        h(
          "p.verbatim",
          url ? h("a", { href: url, target: "_blank", rel: "noreferrer" }, url) : relativeurl,
        ),
        answer && payload(answer),
        answer?.truncated && notice("warn", "This is its start."),
      ),
      [answer?.status >= 400 && statusBadge(answer.status), writeButton("Show", show)],
    );
  };
}
