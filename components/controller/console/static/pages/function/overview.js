// A function's load, triggers, instances and latest calls.

import { h } from "../../core/dom.js";
import { count, duration, percent, rate } from "../../core/format.js";
import { href } from "../../core/routing.js";
import { LIVE } from "../../core/view.js";
import { chooseTrigger } from "../../forms/trigger.js";
import { drawFlow } from "../../map/drawing.js";
import { around, buildGraph } from "../../map/graph.js";
import { viewport } from "../../map/viewport.js";
import { backlogOf } from "../../model/loads.js";
import { problemsIn } from "../../model/problems.js";
import { FUNCTION, appLink, appOf, at, functionLink, keyspaceLink } from "../../model/resources.js";
import { readTriggers } from "../../model/triggers.js";
import {
  badge,
  card,
  empty,
  facts,
  link,
  loaded,
  remark,
  tiles,
  when,
  writeButton,
} from "../../widgets/basics.js";
import { chart } from "../../widgets/chart.js";
import { table } from "../../widgets/table.js";
import { callTable } from "../traces.js";

const MOST_NEIGHBOURS = 20;
const RATES = [
  { field: "rate", label: "All", tone: "accent" },
  { field: "error_rate", label: "Failed", tone: "bad" },
];
const TIMES = [
  { field: "p99", label: "99th percentile", tone: "warn" },
  { field: "p50", label: "Median", tone: "accent" },
];
const INSTANCE_COLUMNS = [
  { title: "Instance", style: "names", cell: (it) => h("code", it.id) },
  {
    title: "State",
    cell: (it) => badge({ tone: it.state === "ready" ? "good" : "warn", text: it.state }),
  },
  { title: "Version", style: "minor names", cell: (it) => it.version || "current" },
  { title: "Started", style: "end", cell: (it) => when(it.created) },
];

export function overviewTab(view, address, packageAddress, loads) {
  const { namespace, name } = address;
  const { draw: show } = viewport();
  const series = view.watch(...at(FUNCTION, address, "series"), LIVE);
  const instances = view.watch(...at(FUNCTION, address, "pods"), LIVE);
  const calls = view.watch("v2/invocations", { namespace, function: name, limit: 8 }, LIVE);
  const triggers = view.poll(async () =>
    (await readTriggers(namespace)).filter((it) => it.functions.includes(name)),
  );
  const connections = (resource) => {
    const nodes = buildGraph([resource], triggers.value);
    // Only this function was read, so nothing is known against the others.
    for (const node of nodes) node.isAbsent = false;
    const problems = problemsIn({ functions: [resource], triggers: triggers.value, loads });
    if (nodes.length > 1)
      return show([drawFlow(around([nodes[0]], MOST_NEIGHBOURS), loads, problems)]);
    const action = writeButton("Add a trigger", () => chooseTrigger({ namespace, function: name }));
    return empty(
      "trigger",
      "Nothing calls it yet",
      "Bind it to a route, a topic, a schedule or a watch.",
      { action },
    );
  };
  const noCalls = () =>
    remark(["No calls yet. ", link(functionLink(address, "code"), "Make a test call"), "."]);
  return (resource) => [
    loadTiles(loads.ofFunction(address), { namespace, function: name }),
    h(
      ".columns",
      card(
        "Calls a second",
        loaded([series], ({ points }) => chart(points, RATES, rate)),
      ),
      card(
        "Duration",
        loaded([series], ({ points }) => chart(points, TIMES, duration)),
      ),
    ),
    card(
      "Connections",
      loaded([triggers], () => connections(resource)),
    ),
    card(
      "Latest calls",
      loaded([calls], (rows) => (rows.length ? callTable(rows, false) : noCalls())),
      link(href("traces", { namespace, function: name }), "See all"),
    ),
    h(
      ".columns",
      card(
        "Instances",
        loaded([instances], (rows) =>
          rows.length
            ? table(INSTANCE_COLUMNS, rows, (it) => it.id)
            : remark("None runs. The next call starts one."),
        ),
      ),
      card("Settings", settings(resource)),
    ),
  ];
}

export function loadTiles(load, selection) {
  return tiles([
    ["Calls", rate(load.rate)],
    [
      "Failing",
      percent(load.last_minute_errors, load.last_minute_calls),
      load.last_minute_errors && "bad",
      href("traces", { ...selection, show: "failed" }),
    ],
    ["Median", duration(load.p50)],
    ["Running", count(load.in_flight)],
    ["Backlog", count(backlogOf(load))],
    [
      "Dead letters",
      count(load.dead_letters),
      load.dead_letters && "bad",
      href("deadletters", selection),
    ],
  ]);
}

function settings({ metadata, spec }) {
  const app = appOf({ metadata });
  const keyspace = spec.state && { ...metadata, name: spec.state.keyspace || metadata.name };
  const names = (list) => list?.map((it) => it.name).join(", ");
  const links = (field) =>
    spec[field]?.length > 0 &&
    spec[field].map(({ name }, index) => [index > 0 && ", ", link(href(field, { q: name }), name)]);
  return facts([
    ["App", app && link(appLink(app), app.name)],
    [
      "Environment",
      spec.environment?.name &&
        link(href("environments", { q: spec.environment.name }), spec.environment.name),
    ],
    ["Executor", spec.InvokeStrategy?.ExecutionStrategy?.ExecutorType ?? "poolmgr"],
    ["Entry point", spec.package?.functionName],
    ["Timeout", duration(spec.functionTimeout)],
    ["Most instances", spec.concurrency],
    ["State", keyspace && link(keyspaceLink(keyspace), keyspace.name)],
    ["Variables", names(spec.env)],
    ["Secrets", links("secrets")],
    ["Configmaps", links("configmaps")],
    ["Created", when(metadata.creationTimestamp)],
  ]);
}
