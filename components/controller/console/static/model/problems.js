// What fails, lags, is stuck or cannot load.

import { count, duration, plural, shortened } from "../core/format.js";
import { href } from "../core/routing.js";
import { reworded } from "../core/words.js";
import { waitingIn } from "./loads.js";
import { functionLink, health, keyOf, labelOf } from "./resources.js";
import { causeOf, runLink, workflowLink } from "./runs.js";
import { triggerKey } from "./triggers.js";

const LONGEST_FAILURE = 200;
// Seconds for which an event may wait before its trigger counts as lagging.
const LAG = 10;
// Seconds for which a build, a load or a connection may take before it is listed.
const PATIENCE = 60;
const FEW_FAILURES = 0.05;

export const SEVERITY = { bad: 2, warn: 1, good: 0 };

/** How a function or trigger fares, `{tone, text, detail}`, by its conditions and by its load. */
export function stateOf(resource, load, queues = load.queues) {
  const own = health(resource);
  if (own.tone === "bad") return own;
  if (resource.spec.paused) {
    const waiting = waitingIn(load);
    return {
      ...own,
      detail: waiting ? `It is paused, with ${plural(waiting, "event")} waiting.` : "",
    };
  }
  const found = [stuck(queues), own.since && own, failing(load), lagging(queues), own];
  return found.find(Boolean);
}

function stuck(queues) {
  const found = queues.find((it) => it.stalled);
  return found && { tone: "bad", text: "Stuck", detail: reworded(found.waiting) };
}

function failing({ last_minute_calls: calls, last_minute_errors: errors }) {
  if (!errors) return null;
  const isRare = errors < calls * FEW_FAILURES;
  return {
    tone: isRare ? "warn" : "bad",
    text: isRare ? "Some fail" : "Failing",
    detail: `${count(errors)} of ${plural(calls, "call")} failed in the last minute.`,
    isFailing: true,
  };
}

function lagging(queues) {
  const found = queues.find(
    (it) => it.oldest_age >= LAG && waitingIn(it) && it.waiting !== "paused",
  );
  if (!found) return null;
  const backlog = `${plural(waitingIn(found), "event")} waiting, the oldest for ${duration(found.oldest_age)}`;
  return {
    tone: "warn",
    text: "Lagging",
    detail: [backlog, reworded(found.waiting)].filter(Boolean).join(": "),
  };
}

export function functionId(address) {
  return `function ${keyOf(address)}`;
}

export function workflowId(address) {
  return `workflow ${keyOf(address)}`;
}

/** One for each workflow that is not ready, that has stuck runs, or that has failed ones. */
function* workflowProblems(workflows, stuckRuns, failed) {
  const about = (address) => ({
    id: workflowId(address),
    shape: "workflow",
    noun: "workflow",
    label: labelOf(address),
    link: workflowLink(address),
  });
  const byWorkflow = (runs, addressOf) =>
    [...Map.groupBy(runs, (it) => keyOf(addressOf(it))).values()].map((group) => [
      addressOf(group[0]),
      group,
    ]);
  const ofStuck = ({ namespace, workflow, name }) => ({ namespace, name: workflow || name });
  for (const [address, runs] of byWorkflow(stuckRuns, ofStuck)) {
    yield {
      ...about(address),
      tone: "bad",
      text: "Stuck",
      detail: `${plural(runs.length, "run")} cannot go on: ${reworded(runs[0].problem)}`,
      links: [[runLink(runs[0]), "Open the run"]],
    };
  }
  for (const resource of workflows) {
    const state = health(resource);
    if (state.tone === "bad") yield { ...about(resource.metadata), ...state };
  }
  const ofFailed = ({ metadata, spec }) => ({ ...metadata, name: spec.workflowRef });
  for (const [address, runs] of byWorkflow(failed?.runs ?? [], ofFailed)) {
    yield {
      ...about(address),
      tone: "bad",
      text: "Runs failed",
      detail: `${failed.isPartial ? "At least " : ""}${plural(runs.length, "run")} failed or timed out in the last day.`,
      cause: causeIn(causeOf(runs[0])),
      links: [
        [runLink(runs[0].metadata), "Open the run"],
        runs.length > 1 && [workflowLink(address, runs[0].status.phase), "See all"],
      ].filter(Boolean),
      isPast: true,
    };
  }
}

/**
 * The worst first, by id, which is that of a node or a trigger on the map. Each is a state with
 * `{shape, noun, label, link}`. `selection` picks out its calls, and `dead` its dead letters.
 */
export function problemsIn({
  functions,
  triggers,
  loads,
  environments = [],
  topics = [],
  dead = [],
  workflows = [],
  stuckRuns = [],
  failedRuns,
}) {
  const found = new Map();
  const note = (id, state, subject) => {
    const isPassing = state.since && Date.now() - state.since < PATIENCE * 1000;
    const isIdle = state.text === "Paused" && !state.detail;
    if (state.tone !== "good" && !isPassing && !isIdle)
      found.set(id, { id, ...state, ...subject() });
  };
  for (const resource of functions) {
    const { metadata } = resource;
    const load = loads.ofFunction(metadata);
    // Its other queues are listed under their triggers.
    const queues = load.queues.filter((it) => it.kind === "async");
    note(functionId(metadata), stateOf(resource, load, queues), () => ({
      shape: "function",
      noun: "function",
      label: labelOf(metadata),
      link: functionLink(metadata),
      selection: { namespace: metadata.namespace, function: metadata.name },
    }));
  }
  for (const trigger of triggers) {
    const { kind, resource } = trigger;
    // Failed calls, and async calls that wait, are listed under the function.
    const load = {
      ...loads.ofTrigger(trigger),
      ...(!trigger.workflow && { last_minute_errors: 0 }),
    };
    note(trigger.key, kind === "http" ? health(resource) : stateOf(resource, load), () => ({
      shape: kind,
      noun: trigger.type.noun,
      label: labelOf(trigger),
      link: trigger.link,
      isAtSource: !resource.spec.paused && health(resource).tone !== "good",
    }));
  }
  for (const { metadata, ...rest } of environments) {
    note(`environment ${keyOf(metadata)}`, health(rest), () => ({
      shape: "environment",
      noun: "environment",
      label: labelOf(metadata),
      link: href("environments", { q: metadata.name }),
    }));
  }
  for (const topic of topics) {
    const { name } = topic;
    note(`topic ${name}`, topicState(topic), () => ({
      shape: "topic",
      noun: "topic",
      label: name,
      link: href("topics", name),
    }));
  }
  for (const problem of workflowProblems(workflows, stuckRuns, failedRuns)) {
    // The first marks the workflow's node.
    const id = found.has(problem.id) ? `${problem.id} ${problem.text}` : problem.id;
    found.set(id, { ...problem, id });
  }
  const known = new Map(triggers.map((it) => [it.key, it]));
  for (const { count: letters, ...selection } of dead) {
    const address = { ...selection, name: selection.trigger };
    const isAsync = selection.kind === "async";
    const id = isAsync ? functionId(address) : triggerKey(address);
    const trigger = known.get(id);
    const alone = {
      id,
      tone: "bad",
      text: "Dead letters",
      detail: `Gave up on ${plural(letters, isAsync ? "async call" : "event")}.`,
      shape: isAsync ? "function" : (trigger?.kind ?? "trigger"),
      noun: isAsync ? "function" : (trigger?.type.noun ?? "former trigger"),
      label: labelOf(address),
      link: isAsync ? functionLink(address) : (trigger?.link ?? href("deadletters", selection)),
      isPast: true,
    };
    found.set(id, { ...(found.get(id) ?? alone), dead: { letters, selection } });
  }
  const rank = (it) => (it.isPast ? 1.5 : SEVERITY[it.tone]);
  return new Map([...found].sort(([, one], [, other]) => rank(other) - rank(one)));
}

export function topicState({ closed, missing }) {
  if (closed)
    return {
      tone: "bad",
      text: "Closed",
      detail: "It takes no events, because the disk is nearly full.",
    };
  if (missing)
    return { tone: "bad", text: "Damaged", detail: `It has lost ${plural(missing, "event")}.` };
  return { tone: "good", text: "Ready" };
}

/** A traceback ends with its cause. */
export function causeIn(message = "") {
  return message.includes("Traceback") ? message.trimEnd().split("\n").at(-1) : message;
}

/** Of a dead letter. Where its message has only the status, its answer may say more. */
export function failureOf({ message = "", answer = "", status }) {
  if (!message.startsWith("the function answered")) return causeIn(message);
  const text = answer.trim();
  if (text.startsWith("Traceback")) return shortened(causeIn(text), LONGEST_FAILURE);
  const isTelling = !text.includes("\n") && !message.includes(text);
  return isTelling ? shortened(`${status}: ${text}`, LONGEST_FAILURE) : message;
}
