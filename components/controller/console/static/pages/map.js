// The first page: what is wrong, totals, and the live map.

import { h } from "../core/dom.js";
import { count, percent, plural, rate } from "../core/format.js";
import { href, param } from "../core/routing.js";
import { scope, session } from "../core/session.js";
import { createFunction } from "../forms/function.js";
import { chooseTrigger } from "../forms/trigger.js";
import { drawFlow } from "../map/drawing.js";
import { buildGraph, flowsOf } from "../map/graph.js";
import { mostTelling, problemAt } from "../map/selection.js";
import { viewport } from "../map/viewport.js";
import { sum, watchLoads } from "../model/loads.js";
import { problemsIn } from "../model/problems.js";
import { ENVIRONMENT, FUNCTION, WORKFLOW } from "../model/resources.js";
import { readFailedRuns } from "../model/runs.js";
import { readTriggers } from "../model/triggers.js";
import {
  card,
  empty,
  filterBox,
  filterTest,
  heading,
  loaded,
  notice,
  remark,
  tiles,
  writeButton,
} from "../widgets/basics.js";
import { icon } from "../widgets/icons.js";
import { problemList } from "./problems.js";

const MOST_LONERS = 30;
// It takes reading journals, and a run counts as stuck only after half a minute.
const STUCK_EVERY = 15_000;

export function mapPage(view) {
  const functions = view.watch(FUNCTION.collection, scope());
  const triggers = view.poll(() => readTriggers(session.namespace));
  const loads = watchLoads(view, session.namespace);
  const environments = view.watch(ENVIRONMENT.collection, scope());
  const topics = view.watch("v2/topics");
  const dead = view.watch("v2/deadletters/counts", scope());
  const workflows = view.watch(WORKFLOW.collection, scope());
  const stuck = view.watch("v2/stuckruns", scope(), STUCK_EVERY);
  const failed = view.poll(() => readFailedRuns(session.namespace));
  const [drawProblems, canvas] = [problemList(view), viewport()];
  let built = {};
  const flows = () => {
    const parts = [functions.value, triggers.value, workflows.value];
    if (!built.parts?.every((it, index) => it === parts[index]))
      built = { parts, flows: flowsOf(buildGraph(...parts)) };
    return built.flows;
  };
  const content = () => {
    const letters = dead.value?.triggers ?? [];
    const problems = problemsIn({
      functions: functions.value,
      triggers: triggers.value,
      environments: environments.value,
      topics: topics.value,
      dead: letters,
      workflows: workflows.value,
      stuckRuns: stuck.value?.items,
      failedRuns: failed.value,
      loads,
    });
    const list = () => drawProblems([...problems.values()]);
    if (!flows().length) return [problems.size > 0 && list(), card("", welcome())];
    const sources = [loads, environments, topics, dead, stuck, failed];
    const error = sources.find((it) => it.error)?.error;
    return [
      // That nothing is wrong can be said only once all is known.
      error && notice("bad", error.message),
      problems.size ? list() : !error && loaded(sources, list),
      totals(loads.value?.functions ?? [], sum(letters, "count")),
      map(flows(), loads, problems, canvas),
    ];
  };
  return () => [
    heading("Map", {
      actions: [
        writeButton("New trigger", () => chooseTrigger(), { shape: "plus" }),
        writeButton("New function", createFunction, { shape: "plus", tone: "primary" }),
      ],
    }),
    loaded([functions, triggers, workflows], content),
  ];
}

export function welcome() {
  return empty(
    "function",
    "No functions yet",
    "Write one here and call it at once, or start a project in a terminal.",
    {
      action: writeButton("Create a function", createFunction, { tone: "primary" }),
      command: "fissile init && fissile dev",
    },
  );
}

function totals(rows, dead) {
  const [calls, failures] = ["last_minute_calls", "last_minute_errors"].map((it) => sum(rows, it));
  return tiles([
    ["Calls", rate(sum(rows, "rate"))],
    ["Failing", percent(failures, calls), failures && "bad", href("traces", { show: "failed" })],
    ["Backlog", count(sum(rows, "backlog")), "", href("triggers", { sort: "-Backlog" })],
    ["Dead letters", count(dead), dead && "bad", href("deadletters")],
    ["Instances", count(sum(rows, "instances")), "", href("functions", { sort: "-Instances" })],
  ]);
}

/** Two cards: the flows, and the functions that are in none. */
export function map(flows, loads, problems, canvas) {
  const passes = filterTest();
  const isWanted = ({ label, edges }) =>
    passes(label) || edges.some(({ trigger, role }) => role === "calls" && passes(trigger.name));
  const wanted = flows
    .map((flow) => ({ flow, seeds: flow.filter(isWanted) }))
    .filter(({ seeds }) => seeds.length);
  const isDrawn = ({ flow }) => flow.length > 1 || !flow[0].function || problems.has(flow[0].id);
  const loners = wanted.filter((it) => !isDrawn(it)).map(({ flow }) => flow[0]);
  const connected = wanted.filter(isDrawn);
  const telling = mostTelling(connected, loads, problems);
  const pictures = telling.map((nodes) => drawFlow(nodes, loads, problems));
  const troubled = telling.filter((nodes) => nodes.some((it) => problemAt(it, problems))).length;
  // What is in trouble or was asked for is drawn, however small that makes it.
  const most = param("q") || !telling.length ? Infinity : Math.max(troubled, canvas.room(pictures));
  const shown = telling.slice(0, most);
  const functionsIn = (some) => some.flat().filter((node) => node.function).length;
  const hidden = functionsIn(connected.map(({ flow }) => flow)) - functionsIn(shown);
  const chip = (node) => h("a.chip", { href: node.link }, icon("function"), node.label);
  return [
    card(
      "Flows",
      [
        shown.length > 0 && canvas.draw(pictures.slice(0, most), param("q")),
        !wanted.length && remark("Nothing matches the filter."),
        wanted.length > 0 &&
          !shown.length &&
          empty(
            "trigger",
            "Nothing is connected yet",
            "A trigger calls a function for each request, event, tick or change.",
            { action: writeButton("Add a trigger", () => chooseTrigger()) },
          ),
        hidden > 0 &&
          remark(
            `Those in trouble are shown first, then the busiest. Filter by name to see ${plural(hidden, "more function")}.`,
          ),
      ],
      filterBox("Filter the map"),
    ),
    loners.length > 0 &&
      card(
        "Functions with no trigger",
        h(
          ".row.padded",
          loners.slice(0, MOST_LONERS).map(chip),
          loners.length > MOST_LONERS &&
            h("a", { href: href("functions") }, `and ${count(loners.length - MOST_LONERS)} more`),
        ),
      ),
  ];
}
