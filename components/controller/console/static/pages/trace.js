// One event's trace as a timeline: each call that it caused, and each attempt at those.

import { h } from "../core/dom.js";
import { duration, plural } from "../core/format.js";
import { href, param } from "../core/routing.js";
import { LIVE } from "../core/view.js";
import { reworded } from "../core/words.js";
import { functionLink } from "../model/resources.js";
import { barsOf, runLink } from "../model/runs.js";
import {
  badge,
  card,
  facts,
  heading,
  link,
  loaded,
  notice,
  statusBadge,
  when,
} from "../widgets/basics.js";
import { timeline } from "../widgets/timeline.js";
import { logLine } from "./function/logs.js";
import { stepTitle } from "./run/steps.js";
import { origin } from "./traces.js";

const TONES = {
  succeeded: "good",
  failed: "bad",
  "dead-lettered": "bad",
  retrying: "warn",
  waiting: "warn",
  purged: "muted",
  cancelled: "muted",
  superseded: "muted",
};
const PHASES = { queued: "Waiting", cold: "Cold start", good: "Running", bad: "Failed" };

export function tracePage(view, id) {
  const trace = view.watch("v2/trace", { id, namespace: param("namespace") }, LIVE);
  return () => [
    heading("Trace", { parent: ["Traces", href("traces")], about: h("code", id) }),
    loaded([trace], content),
  ];
}

/** `[kind, start, length]` for each part of an attempt. Only a first attempt waited since the event came. */
function phasesOf({ time, queued, waited, cold_start, duration: running, status }, index) {
  const phases = [
    ["queued", time - (index ? 0 : queued), (index ? 0 : queued) + waited - cold_start],
    ["cold", time + waited - cold_start, cold_start],
    [status && status < 400 ? "good" : "bad", time + waited, running],
  ];
  return phases.filter(([, , length], place) => length > 0 || place === 2);
}

/** A step's bars, in the trace's own kinds. */
function stepPhases(step) {
  const kinds = { accent: "good", warn: "queued", muted: "queued" };
  return barsOf(step).map(([kind, ...rest]) => [kinds[kind] ?? kind, ...rest]);
}

function barsIn(it) {
  return [...attemptsOf(it).flatMap(phasesOf), ...it.steps.flatMap(stepPhases)];
}

function content({ invocations, truncated }) {
  const phases = invocations.flatMap(barsIn);
  const { start, span, ruler, legend, row } = timeline(phases, PHASES);
  return [
    truncated && notice("warn", "The event caused more calls than are shown here."),
    card(
      "",
      facts([
        ["Began", phases.length > 0 && when(start)],
        ["Took", duration(span)],
        ["Calls", invocations.length],
        ["Waiting", invocations.filter((it) => it.state === "waiting").length || null],
        ["Attempts", invocations.flatMap(attemptsOf).length],
        [
          "Came from",
          invocations.length > 0 && origin({ ...invocations[0].attempts[0], ...invocations[0] }),
        ],
      ]),
    ),
    card(
      "Timeline",
      h(
        ".timeline",
        ruler,
        invocations
          .map((it) => [
            invocation(it, row, invocations.length === 1),
            it.steps.map((step) => runStep(it, step, row)),
          ])
          .flat(2),
      ),
      legend,
    ),
  ];
}

/** The record of a dead letter's making is no attempt. */
function attemptsOf({ attempts }) {
  return attempts.filter((it) => !it.verdict);
}

function invocation(it, row, isAlone) {
  const address = { namespace: it.namespace, name: it.function };
  const attempts = attemptsOf(it);
  const isRun = it.kind === "run";
  const isFine = it.state === "succeeded" && attempts.length < 2;
  return row(
    {
      // An event that waits has no invocation, and so no id.
      key: [it.id, it.function, it.trigger, it.topic, it.sequence].join(" "),
      depth: it.depth,
      drawn: (details, isNew) => isNew && (details.open = !isFine || isAlone || isRun),
    },
    [
      h(".row", h("strong", it.function), badge({ tone: TONES[it.state], text: it.state })),
      origin({ ...attempts[0], ...it }),
    ],
    barsIn(it),
    [
      it.detail && h("p.verbatim", reworded(it.detail)),
      attempts.map(attempt),
      h(
        ".row.links",
        isRun
          ? link(runLink({ ...address, name: it.event_id }), "Open the run")
          : it.function && link(functionLink(address), "Open the function"),
        it.state === "dead-lettered" && link(href("deadletters", it.id), "Open the dead letter"),
      ),
    ],
  );
}

function runStep({ id, namespace, event_id: name, depth }, step, row) {
  const { error } = step.attempts.at(-1) ?? {};
  return row(
    { key: `${id} step ${step.step}`, depth: depth + 1 },
    stepTitle(namespace, step),
    stepPhases(step),
    [
      error && h("pre.bad.verbatim", `${error.type}: ${error.message}`),
      h(".row.links", link(runLink({ namespace, name }, { step: step.step }), "Open the step")),
    ],
  );
}

function attempt({
  attempt: number,
  redrives,
  status,
  duration: running,
  cold_start,
  version,
  message,
  published,
  logs,
}) {
  const notes = [
    duration(running),
    cold_start > 0 && `cold start ${duration(cold_start)}`,
    redrives > 0 && "redriven",
    version,
    ...Object.entries(published ?? {}).map(
      ([topic, events]) => `${plural(events, "event")} to ${topic}`,
    ),
  ];
  return h(
    ".stack.attempt",
    h(
      ".row",
      h("span", `Attempt ${number || 1}`),
      statusBadge(status),
      h("span.muted", notes.filter(Boolean).join(" · ")),
    ),
    // A traceback is in the log too.
    message &&
      !logs?.some(({ text }) => text && message.trimEnd().endsWith(text)) &&
      h("pre.bad.verbatim", message),
    logs?.length > 0 &&
      h(
        ".log.short",
        logs.map(({ time, text }) => logLine({ time, text })),
      ),
  );
}
