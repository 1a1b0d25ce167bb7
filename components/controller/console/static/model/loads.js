// Rates, failures and backlog, by function and by trigger.

import { LIVE } from "../core/view.js";
import { keyOf } from "./resources.js";
import { triggerKey } from "./triggers.js";

const COUNTED = [
  ...["rate", "error_rate", "calls", "errors", "last_minute_calls", "last_minute_errors"],
  ...["instances", "in_flight", "backlog", "dead_letters"],
];
const IDLE = { ...Object.fromEntries(COUNTED.map((field) => [field, 0])), queues: [] };

/** Each load has `queues`: the rows of the triggers, and of the async calls, that wait for it. */
export function watchLoads(view, namespace) {
  const source = view.watch("v2/stats", { namespace }, LIVE);
  let indexed,
    functions = new Map(),
    triggers = new Map();
  const index = () => {
    if (indexed === source.value || !source.value) return;
    indexed = source.value;
    functions = new Map(indexed.functions.map((row) => [keyOf(row), { ...row, queues: [] }]));
    triggers = new Map(indexed.triggers.map((row) => [triggerKey(row), { ...row, queues: [row] }]));
    // A trigger that is down holds its function up only if events wait.
    for (const row of indexed.triggers.filter(backlogOf)) {
      for (const name of row.function.split(","))
        functions.get(keyOf({ ...row, name }))?.queues.push(row);
    }
  };
  const ofTrigger = ({ key, namespace, isAsync, functions: names }) => {
    index();
    if (!isAsync) return triggers.get(key) ?? IDLE;
    // The route only stores a call. What becomes of that is counted for the function.
    const queues = names
      .map((name) => triggers.get(triggerKey({ kind: "async", namespace, name })))
      .filter(Boolean);
    const totals = COUNTED.map((field) => [field, sum(queues, field)]);
    return { ...queues[0], ...Object.fromEntries(totals), queues };
  };
  return Object.assign(source, {
    ofFunction: (address) => (index(), functions.get(keyOf(address)) ?? IDLE),
    ofTrigger,
  });
}

/** Those at an outside broker included. */
export function backlogOf({ backlog, lag }) {
  return backlog + (lag ?? 0);
}

/** Events that no call has taken yet. */
export function waitingIn(load) {
  return Math.max(backlogOf(load) - load.in_flight, 0);
}

export function sum(rows, field) {
  return rows.reduce((total, row) => total + (row[field] ?? 0), 0);
}
