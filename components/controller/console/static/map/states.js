// Draws a workflow's graph of states, with how far a run has come.

import { h } from "../core/dom.js";
import { STEP_TONES } from "../model/runs.js";
import { drawEdge, drawLabel, drawNode } from "./drawing.js";
import { layOut } from "./layout.js";

const SHAPES = {
  Task: "function",
  Choice: "choice",
  Parallel: "branches",
  Map: "branches",
  Wait: "timer",
  Succeed: "check",
  Fail: "close",
};
const SIGNS = {
  stringEquals: "=",
  numericEquals: "=",
  booleanEquals: "=",
  numericGreaterThan: ">",
  numericLessThan: "<",
  isPresent: "present:",
  isNull: "null:",
};

/**
 * The nodes, the first state first. A node's id is its state's name, or in a branch
 * `FAN-OUT/BRANCH/NAME`, and its `steps` picks out the steps that ran there.
 */
export function statesOf(spec) {
  const nodes = [];
  const join = (from, to, role, label) => {
    // Several rules may lead to one state.
    const twin = from.edges.find((it) => it.to === to && it.role === role && it.label && label);
    if (twin) twin.label = [...twin.label, ...label];
    else from.edges.push({ from, to, role, label });
  };
  /** Returns its first node, and those that end it well. */
  const add = ({ startAt, states }, owner, scope = "") => {
    const named = new Map();
    for (const name of new Set([startAt, ...Object.keys(states)])) {
      const state = states[name];
      named.set(name, {
        id: scope + name,
        label: name,
        shape: shapeOf(state),
        note: noteOf(state),
        steps: state.branches ? { within: name } : { name, within: owner },
        edges: [],
      });
    }
    nodes.push(...named.values());
    const ends = [];
    for (const [name, node] of named) {
      const { type, next, end, branches, choices = [], default: otherwise, ...rest } = states[name];
      const lasts = (branches ?? []).flatMap((branch, index) => {
        const inner = add(branch, name, `${name}/${index}/`);
        join(node, inner.first, "next");
        return inner.ends;
      });
      for (const last of lasts.length ? lasts : [node]) {
        if (next) join(last, named.get(next), "next");
        else if (end || type === "Succeed") ends.push(last);
      }
      for (const rule of choices) join(node, named.get(rule.next), "next", [ruleOf(rule)]);
      if (otherwise) join(node, named.get(otherwise), "next", ["otherwise"]);
      for (const it of rest.catch ?? [])
        join(node, named.get(it.next), "fails", [it.errorType.replace(/^Fission\./, "")]);
    }
    return { first: named.get(startAt), ends };
  };
  add(spec);
  return nodes;
}

function shapeOf({ type, signal, function: callee }) {
  return signal ? "signal" : callee?.type === "workflow" ? "workflow" : SHAPES[type];
}

function noteOf({ type, function: callee, signal, duration, itemsPath }) {
  if (type === "Succeed" || type === "Fail") return type === "Fail" ? "end with an error" : "end";
  if (itemsPath) return `each of ${itemsPath}`;
  return (
    callee?.name ??
    (signal ? `signal ${signal}` : duration ? `wait ${duration}` : type.toLowerCase())
  );
}

function ruleOf(rule) {
  const word = ["and", "or"].find((it) => rule[it]);
  if (word) return rule[word].map(ruleOf).join(` ${word} `);
  if (rule.not) return `not ${ruleOf(rule.not)}`;
  const operator = Object.keys(SIGNS).find((it) => it in rule);
  return `${rule.variable.replace(/^\$\./, "")} ${SIGNS[operator]} ${rule[operator]}`;
}

/** `marks` says how each state stands, and `control(node)` gives a node its `link` and its props. */
export function drawStates(nodes, marks = {}, control = () => ({})) {
  const { left, width, height, places, routes } = layOut(nodes);
  const markOf = ({ id }) => (Object.hasOwn(marks, id) ? marks[id] : null);
  const state = ([node, place]) => {
    const mark = markOf(node);
    const { link, ...props } = control(node);
    const shown = { note: mark ?? node.note, detail: node.note, tone: STEP_TONES[mark] };
    return drawNode({ ...node, ...shown, link, isAlarming: mark === "failed" }, place, {
      "aria-label": `state ${node.label}`,
      ...props,
    });
  };
  const caption = ([{ label }, route]) =>
    label &&
    drawLabel(
      route.label,
      label.slice(0, 3).map((text) => [text, "muted"]),
      label.join("\n"),
    );
  const picture = h(
    "g.states",
    { transform: `translate(${-left})` },
    [...routes].map(([edge, route]) => drawEdge({ edge, ...route })),
    [...places].map(state),
    [...routes].map(caption),
  );
  return { key: "states", width, height, picture };
}
