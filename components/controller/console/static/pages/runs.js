// The list of runs. Narrowed to one workflow, it is that workflow's page.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { duration } from "../core/format.js";
import { param, setParam } from "../core/routing.js";
import { scope } from "../core/session.js";
import { LIVE } from "../core/view.js";
import { startRun } from "../forms/run.js";
import { drawStates, statesOf } from "../map/states.js";
import { viewport } from "../map/viewport.js";
import { causeIn } from "../model/problems.js";
import {
  WORKFLOW,
  appLink,
  appOf,
  functionLink,
  health,
  keyOf,
  labelOf,
} from "../model/resources.js";
import { PHASES, RUN, causeOf, hasFailed, lengthOf, runLink } from "../model/runs.js";
import {
  badge,
  card,
  choices,
  empty,
  facts,
  heading,
  link,
  loaded,
  named,
  notice,
  picker,
  remark,
  when,
  writeButton,
} from "../widgets/basics.js";
import { PAGE, pagerOf, table } from "../widgets/table.js";

const FILTERS = {
  "": "All",
  ...Object.fromEntries(Object.entries(PHASES).map(([phase, { text }]) => [phase, text])),
};
const COLUMNS = [
  { title: "Run", style: "names", cell: (it) => named(it.metadata, runLink(it.metadata)) },
  { title: "Workflow", style: "minor names", cell: (it) => it.spec.workflowRef },
  { title: "Id", style: "minor names", cell: (it) => h("code", it.status.runId) },
  { title: "Phase", cell: (it) => badge(PHASES[it.status.phase]) },
  {
    title: "Cause",
    style: "minor wide muted",
    cell: (it) => hasFailed(it) && h("span", { title: causeOf(it) }, causeIn(causeOf(it))),
  },
  { title: "Took", style: "number minor", cell: (it) => duration(lengthOf(it)) },
  { title: "Started", style: "end minor", cell: (it) => when(it.status.startedAt) },
];

export function runsPage(view) {
  const workflows = view.watch(WORKFLOW.collection, scope());
  const runs = view.pages(async (cursor) => {
    const page = await get(RUN.collection, {
      namespace: param("namespace") || scope().namespace,
      workflow: param("workflow"),
      phase: param("phase"),
      limit: PAGE,
      cursor,
    });
    return { items: page.items, next: page.cursor };
  }, LIVE);
  const canvas = viewport("Graph of states");
  const wanted = () =>
    param("workflow") && keyOf({ namespace: param("namespace"), name: param("workflow") });
  const choose = (key) => {
    const [namespace, name = ""] = key.split("/");
    setParam("namespace", namespace);
    setParam("workflow", name);
    runs.restart();
  };
  const none = () =>
    param("phase") || !runs.isFirst()
      ? remark("Nothing matches the filter.")
      : workflows.value?.length === 0
        ? empty(
            "workflow",
            "No workflows yet",
            "A workflow's steps outlast waits, crashes and deploys. Write one in an app, or as a graph.",
            { command: "fissile workflow create -f order.yaml" },
          )
        : empty("workflow", "No runs", "Start one here, from a trigger, or from a function.");
  const list = ({ items }) => [
    items.length ? table(COLUMNS, items, (it) => keyOf(it.metadata)) : none(),
    pagerOf(runs),
  ];
  return () => {
    const addresses = (workflows.value ?? []).map((it) => it.metadata);
    const chosen = workflows.value?.find((it) => keyOf(it.metadata) === wanted());
    const options = [["", "All workflows"], ...addresses.map((it) => [keyOf(it), labelOf(it)])];
    return [
      heading("Runs", {
        about: "Executions of workflows. Those that started or ended last come first.",
        actions: [
          picker("Show workflow", wanted(), options, choose),
          addresses.length > 0 &&
            writeButton("Start a run", () => startRun(addresses, chosen?.metadata), {
              shape: "play",
              tone: "primary",
            }),
        ],
      }),
      chosen && workflowCard(chosen, canvas),
      card("Latest runs", loaded([runs], list), choices("phase", FILTERS, runs.restart)),
    ];
  };
}

function workflowCard(workflow, canvas) {
  const { metadata, spec } = workflow;
  const [state, app] = [health(workflow), appOf(workflow)];
  const code = spec.function && { namespace: metadata.namespace, name: spec.function.name };
  const { maxAge, maxCount } = spec.historyRetention ?? {};
  return card(
    "Workflow",
    [
      state.detail && notice(state.tone, h("span.sentence", state.detail)),
      facts([
        ["Name", labelOf(metadata)],
        ["Code", code && link(functionLink(code, "code"), code.name)],
        ["App", app && link(appLink(app), app.name)],
        ["A run times out after", spec.timeout ?? (!code && "24h")],
        [
          "Finished runs kept",
          [maxAge, maxCount && `the last ${maxCount}`].filter(Boolean).join(", ") || "7d",
        ],
        ["Created", when(metadata.creationTimestamp)],
      ]),
      !code && canvas.draw([drawStates(statesOf(spec))], keyOf(metadata)),
    ],
    badge(state),
  );
}
