// Chooses as much of a large map as a person can take in.

import { SEVERITY } from "../model/problems.js";
import { around } from "./graph.js";

const MOST_NODES = 60;
const MOST_IN_A_FLOW = 30;
// In a flow that is cut down.
const MOST_TROUBLED = 10;
const MOST_SEEDS = 3;
const MOST_NEIGHBOURS = 5;

/** A node's own problem, or else the worst that a topic's trigger, which has no node, has here. */
export function problemAt(node, problems) {
  const here = node.edges.flatMap(({ from, to, role, trigger }) => {
    const problem = role === "calls" && !from.trigger && problems.get(trigger.key);
    return problem && node === (problem.isAtSource ? from : to) ? [problem] : [];
  });
  return (
    problems.get(node.id) ?? here.sort((one, other) => SEVERITY[other.tone] - SEVERITY[one.tone])[0]
  );
}

/** Of each `{flow, seeds}`, the nodes to draw: those in trouble first, then the busy ones. */
export function mostTelling(wanted, loads, problems) {
  const trouble = (node) => SEVERITY[problemAt(node, problems)?.tone] ?? 0;
  const interests = new Map();
  for (const node of wanted.flatMap(({ flow }) => flow)) {
    const load = node.function ? loads.ofFunction(node.function) : {};
    const feedsTrouble = node.edges.some((it) => it.from === node && problems.has(it.trigger?.key));
    const isBusy = load.rate || load.backlog || load.in_flight;
    interests.set(
      node,
      8 * trouble(node) + (feedsTrouble ? 4 : 0) + (isBusy ? 2 : 0) + (load.calls ? 1 : 0),
    );
  }
  const best = (nodes, most) =>
    nodes.toSorted((one, other) => interests.get(other) - interests.get(one)).slice(0, most);
  const ranked = wanted.map(({ flow, seeds }) => {
    const troubled = best(seeds.filter(trouble), MOST_TROUBLED);
    const chosen = troubled.length ? troubled : best(seeds, MOST_SEEDS);
    // Around trouble, only what leads to it and from it: the rest would push it out of sight.
    const nodes =
      flow.length <= MOST_IN_A_FLOW
        ? flow
        : around(chosen, MOST_IN_A_FLOW, (near, node) =>
            troubled.length && !chosen.includes(node) ? [] : best(near, MOST_NEIGHBOURS),
          );
    return { nodes, trouble: trouble(chosen[0]), rank: interests.get(chosen[0]), id: flow[0].id };
  });
  const larger = (one, other) => other.nodes.length - one.nodes.length;
  let room = MOST_NODES;
  const shown = ranked
    .sort((one, other) => other.rank - one.rank || larger(one, other))
    .filter(({ nodes }) => (room -= nodes.length) >= 0);
  // Not by load, so that flows do not trade places as that changes.
  const order = (one, other) =>
    other.trouble - one.trouble ||
    Math.sign(other.rank) - Math.sign(one.rank) ||
    larger(one, other) ||
    (one.id < other.id ? -1 : 1);
  return shown.sort(order).map(({ nodes }) => nodes);
}
