// One run: where it stands, what it waits for, and its steps.

import { get, getExactly } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, duration, moment, plural, some } from "../core/format.js";
import { href, param, setParam } from "../core/routing.js";
import { LIVE } from "../core/view.js";
import { reworded, sentence } from "../core/words.js";
import { cancelRun, deleteRun, redriveRun, signalRun } from "../forms/run.js";
import { drawStates, statesOf } from "../map/states.js";
import { viewport } from "../map/viewport.js";
import { at } from "../model/resources.js";
import { PHASES, RUN, causeOf, hasFailed, lengthOf, runLink, workflowLink } from "../model/runs.js";
import {
  button,
  card,
  choices,
  facts,
  heading,
  link,
  loaded,
  meter,
  notice,
  until,
  when,
  writeButton,
} from "../widgets/basics.js";
import { jsonPayload } from "../widgets/payload.js";
import { table } from "../widgets/table.js";
import { stepList, subjectOf } from "./run/steps.js";

const FILTERS = { "": "All", running: "Running", waiting: "Waiting", failed: "Failed" };
// What happens at the end of each kind of wait.
const ENDS = { sleep: "wakes", retry: "tries again" };

export function runPage(view, namespace, name) {
  const address = { namespace, name };
  const run = view.watch(...at(RUN, address), LIVE);
  const graph = view.watch(...at(RUN, address, "graph"), LIVE);
  const stuck = view.poll(async () => (await get("v2/stuckruns", { namespace, run: name })).items);
  const canvas = viewport("Graph of states");
  let [nodes, steps, values] = [null, null, null];
  const chosen = () => nodes?.find((it) => it.id === param("at"));
  const selection = () => ({
    ...chosen()?.steps,
    step: param("step"),
    state: param("show"),
    // So that a filter finds the item of a map too.
    folded: !param("show") && !param("step"),
  });
  const choose = (id) => {
    setParam("at", id);
    setParam("step", "");
    steps.restart();
  };
  const control = ({ id }) => ({
    link: runLink(address, { at: id }),
    "aria-current": id === param("at") && "true",
    onclick: (event) => (event.preventDefault(), choose(id === param("at") ? "" : id)),
  });
  const content = (it, { spec, states }) => {
    const { status } = it;
    nodes ??= spec && statesOf(spec);
    steps ??= stepList(view, address, selection);
    values ??= watchValues(view, address, run);
    const [problem] = status.phase === "Running" ? (stuck.value ?? []) : [];
    const narrowed = param("step") || chosen()?.label;
    return [
      problem &&
        notice(
          "bad",
          h("span", `It is stuck: ${reworded(problem.problem)}. `, sentence(reworded(problem.fix))),
        ),
      hasFailed(it) &&
        notice(
          "bad",
          h(
            "span.verbatim",
            status.failedStep && h("b", `Step ${status.failedStep} failed. `),
            causeOf(it),
          ),
        ),
      card("", about(it)),
      status.waitingFor &&
        card(
          "Waiting for",
          table(waitColumns(address), status.waitingFor, (wait) => wait.step),
        ),
      status.progress && card("Progress", h(".stack.padded", status.progress.map(progress))),
      nodes &&
        card(
          "Graph",
          canvas.draw([drawStates(nodes, states, control)]),
          h("span.muted", "Choose a state to see its steps."),
        ),
      card("Steps", steps.draw(), [
        narrowed && h("span.muted.verbatim", `Only ${narrowed}`),
        narrowed && button("Show all", () => choose(""), { tone: "quiet" }),
        choices("show", FILTERS, steps.restart),
      ]),
      values(),
    ];
  };
  return () => [
    heading(name, {
      parent: ["Runs", href("runs")],
      state:
        run.value &&
        (run.value.status.cancelling
          ? { tone: "warn", text: "Cancelling" }
          : PHASES[run.value.status.phase]),
      actions: run.value && graph.value && controls(address, run.value, !graph.value.spec),
    }),
    loaded([run, graph], content),
  ];
}

function controls(address, run, isCode) {
  const { phase, waitingFor = [] } = run.status;
  const awaited = waitingFor.filter((it) => it.kind === "signal").map((it) => it.target);
  return [
    phase === "Running" && [
      writeButton("Signal", () => signalRun(address, awaited), {
        shape: "signal",
        tone: awaited.length > 0 && "primary",
      }),
      writeButton("Cancel", () => cancelRun(address, isCode), { shape: "close" }),
    ],
    hasFailed(run) &&
      writeButton("Redrive", () => redriveRun(address, isCode), {
        shape: "again",
        tone: "primary",
      }),
    writeButton("Delete", () => deleteRun(address), { shape: "trash" }),
  ];
}

function about(run) {
  const { metadata, spec, status } = run;
  const { namespace } = metadata;
  return facts([
    ["Workflow", link(workflowLink({ namespace, name: spec.workflowRef }), spec.workflowRef)],
    ["Id", status.runId && h("code", status.runId)],
    [
      "Started by",
      status.parent && link(runLink({ namespace, name: status.parent }), status.parent),
    ],
    ["Started", when(status.startedAt)],
    [status.finishedAt ? "Took" : "Running for", duration(lengthOf(run))],
    ["Times out", status.deadline && until(status.deadline)],
    ["Redriven", status.redrives && plural(status.redrives, "time")],
    ["Signals that no step took", some(status.untakenSignals ?? [])],
    ["Undone", some(status.undoneSteps ?? [])],
    ["Trace", link(href("traces", metadata.name, { namespace }), "See its trace")],
  ]);
}

function waitColumns({ namespace }) {
  const end = ({ kind, until: time }) =>
    time
      ? [
          h("span.muted", `${ENDS[kind] ?? "times out"} `),
          until(time),
          h("span.muted.minor", `, ${moment(time)}`),
        ]
      : h("span.muted", "no limit");
  return [
    {
      title: "What",
      style: "names",
      cell: (it) => [
        subjectOf(namespace, it, true),
        it.lastFailure && h("p.bad.verbatim", it.lastFailure),
      ],
    },
    {
      title: "Step",
      style: "names minor",
      cell: (it) => [it.step, it.attempt > 1 && h("span.muted", `, attempt ${it.attempt}`)],
    },
    { title: "Since", style: "minor", cell: (it) => when(it.since) },
    { title: "Until", style: "end names", cell: end },
  ];
}

function progress({ step, done, running, total }) {
  return [
    h(
      ".row",
      h("b.verbatim", step),
      h(".spacer"),
      `${count(done)} of ${count(total)} done`,
      running > 0 && h("span.muted", `${count(running)} running`),
    ),
    meter(`Progress of ${step}`, done, total),
  ];
}

/** Its input and its output. They may be large, so each is read once, and not with the status. */
function watchValues(view, address, run) {
  let [read, stamp] = [null, null];
  const values = view.poll(async () => {
    const now = run.value && `${run.value.metadata.uid} ${run.value.status.phase}`;
    if (now && now !== stamp) {
      const [history, result] = await Promise.all([
        getExactly(at(RUN, address, "history")[0], {
          namespace: address.namespace,
          io: true,
          limit: 1,
        }),
        getExactly(...at(RUN, address, "result")),
      ]);
      [read, stamp] = [
        {
          input: jsonPayload(history.items[0].input),
          output: result.phase === "Succeeded" && jsonPayload(result.output),
        },
        now,
      ];
    }
    return read ?? undefined;
  }, LIVE / 4);
  return () =>
    loaded([values], ({ input, output }) =>
      h(
        output ? ".columns" : ".stack",
        card("Input", h(".padded", input)),
        output && card("Output", h(".padded", output)),
      ),
    );
}
