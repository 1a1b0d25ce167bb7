// Workflows, their runs and their steps.

import { get } from "../core/api.js";
import { dateOf } from "../core/format.js";
import { href } from "../core/routing.js";

export const RUN = { noun: "run", collection: "v2/runs" };

export const PHASES = {
  Running: { tone: "accent", text: "Running" },
  Succeeded: { tone: "good", text: "Succeeded" },
  Failed: { tone: "bad", text: "Failed" },
  TimedOut: { tone: "bad", text: "Timed out" },
  Cancelled: { tone: "muted", text: "Cancelled" },
};
export const STEP_TONES = {
  running: "accent",
  waiting: "warn",
  retrying: "warn",
  succeeded: "good",
  failed: "bad",
  abandoned: "muted",
};
export const STEP_BARS = { accent: "Running", warn: "Waiting", good: "Succeeded", bad: "Failed" };

const FAILED = ["Failed", "TimedOut"];
const MOST_FAILED = 100;
const DAY = 86_400_000;

export function runLink({ namespace, name }, query = {}) {
  return href("runs", namespace, name, query);
}

/** A workflow's page is the list of its runs. */
export function workflowLink({ namespace, name }, phase) {
  return href("runs", { namespace, workflow: name, phase });
}

export function hasFailed({ status }) {
  return FAILED.includes(status.phase);
}

/** Seconds from its start to its end, or until now. */
export function lengthOf({ status: { startedAt, finishedAt } }) {
  return Math.max((finishedAt ? dateOf(finishedAt) : Date.now()) - dateOf(startedAt), 0) / 1000;
}

export function causeOf({ status: { errorType, cause } }) {
  return [errorType, cause].filter(Boolean).join(": ");
}

/** The latest that failed or timed out within a day. `isPartial` if there may be more. */
export async function readFailedRuns(namespace) {
  const pages = await Promise.all(
    FAILED.map((phase) => get(RUN.collection, { namespace, phase, limit: MOST_FAILED })),
  );
  const ended = (run) => dateOf(run.status.finishedAt);
  const isRecent = (run) => Date.now() - ended(run) < DAY;
  return {
    runs: pages
      .flatMap(({ items }) => items.filter(isRecent))
      .sort((one, other) => ended(other) - ended(one)),
    isPartial: pages.some(({ items, cursor }) => cursor && items.every(isRecent)),
  };
}

/** What its tasks call, or the function that holds its code. */
export function calleesOf(spec) {
  const inner = [...Object.values(spec.states ?? {}), ...(spec.branches ?? [])];
  return [spec.function, ...inner.flatMap(calleesOf)].filter(Boolean);
}

/** A bar of the timeline for each attempt. */
export function barsOf({ state, finished: end, attempts }) {
  return attempts.map(({ started, finished, error }) => [
    state === "abandoned" ? "muted" : error ? "bad" : finished ? "good" : STEP_TONES[state],
    started,
    Math.max((finished ?? end ?? Date.now() / 1000) - started, 0),
  ]);
}
