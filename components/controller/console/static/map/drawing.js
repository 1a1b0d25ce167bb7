// Draws one flow, with its load on the edges.

import { h } from "../core/dom.js";
import { count, duration, percent, plural, rate, roughly } from "../core/format.js";
import { sum, waitingIn } from "../model/loads.js";
import { SHAPES } from "../widgets/icons.js";
import { NODE, layOut } from "./layout.js";
import { problemAt } from "./selection.js";

const LINE = 14;
const LONGEST_NAME = 24;
const LABEL_FONT = "600 10.5px";
const LABEL_WIDTH = 74;
// SVG cannot cut a text short or fit a box to it, and the font is the user's own.
const ruler = new OffscreenCanvas(1, 1).getContext("2d");
const { fontFamily } = getComputedStyle(document.body);

function widthOf(text, font) {
  ruler.font = `${font} ${fontFamily}`;
  return ruler.measureText(text).width;
}

/** It loses its middle, since long names often differ only at their ends. */
function fitted(text, font, room = NODE.width - 12) {
  let shown = text;
  for (
    let kept = LONGEST_NAME;
    shown.length > LONGEST_NAME || widthOf(shown, font) > room;
    kept--
  ) {
    shown = `${text.slice(0, Math.ceil(kept / 2))}…${text.slice(-Math.floor(kept / 2))}`;
  }
  return shown;
}

/** `{key, width, height, picture}`, with the picture's corner at the origin. */
export function drawFlow(nodes, loads, problems) {
  // In a fixed order, so that the picture holds still while the load changes.
  const ordered = nodes.toSorted((one, other) => (one.id < other.id ? -1 : 1));
  const { left, width, height, places, routes } = layOut(ordered);
  const edges = [...routes].map(([edge, route]) => ({
    edge,
    ...route,
    ...traffic(edge, loads, problems),
  }));
  const picture = h(
    "g",
    { transform: `translate(${-left})` },
    edges.map(drawEdge),
    [...places].map(([node, place]) => drawLoaded(node, place, loads, problemAt(node, problems))),
    edges.map(drawLoad),
  );
  return { key: ordered[0].id, width, height, picture };
}

/** `{flowing, tone, lines}`, where a line is `[text, tone]`. */
function traffic({ role, trigger, to, share = 1 }, loads, problems) {
  if (!trigger || role === "fails") return { lines: [] };
  const load = loads.ofTrigger(trigger);
  if (role === "answers") {
    const answered = load.rate - load.error_rate;
    return answered > 0 ? { flowing: true, lines: [[rate(answered)]] } : { lines: [] };
  }
  const problem = problems.get(trigger.key);
  const [waiting, failures] = [waitingIn(load), load.last_minute_errors];
  const lines = [
    activity(trigger, load, share, problem, to.function && loads.ofFunction(to.function)),
    waiting > 0 && [`${roughly(waiting)} waiting`, "warn"],
    failures > 0 && [`${percent(failures, load.last_minute_calls)} fail`, "bad"],
    load.dead_letters > 0 && [`${roughly(load.dead_letters)} dead`, "bad"],
  ].filter(Boolean);
  return {
    flowing: load.rate * share > 0,
    tone: failures > 0 ? "bad" : (problem?.tone ?? (trigger.resource.spec.paused && "warn")),
    lines: lines.length ? lines : [["idle", "muted"]],
  };
}

function activity({ kind, isAsync, resource }, load, share, problem, target) {
  if (resource.spec.paused) return ["paused", "warn"];
  if (problem?.tone === "bad" && !problem.isPast)
    return [problem.text === "Stuck" ? "stuck" : "down", "bad"];
  if (load.rate) return [rate(load.rate * share)];
  if (load.in_flight) return [`${roughly(load.in_flight)} running`];
  // Calls that are under way are counted for a function, and not for each of its routes.
  const isBusy =
    kind === "http" && !isAsync && target?.in_flight > sum(target?.queues ?? [], "in_flight");
  return isBusy && ["busy"];
}

export function drawEdge({ edge, points, returns, flowing, tone }) {
  const curve = ([x, y], index) => {
    const [lastX, lastY] = points[index];
    return returns
      ? `L${x} ${y}`
      : `C${(lastX + x) / 2} ${lastY} ${(lastX + x) / 2} ${y} ${x} ${y}`;
  };
  const d = `M${points[0]}${points.slice(1).map(curve).join("")}`;
  return h(
    "g.edge",
    { class: [edge.role, flowing && "flowing", tone].filter(Boolean).join(" ") },
    h("path.wire", { d }),
    flowing && h("path.pulse", { d }),
    h("path.arrow", { d: `M${points.at(-1)}l-7-4v8z` }),
  );
}

function drawLoad({ edge: { trigger }, label, lines }) {
  if (!lines.length) return null;
  const about = `${trigger.type.noun} ${trigger.name}: ${lines.map(([text]) => text).join(", ")}`;
  return drawLabel(label, lines, about, trigger.link);
}

/** On an edge. A line is `[text, tone]`. */
export function drawLabel([x, y], given, about, link) {
  const lines = given.map(([text, tone]) => [fitted(text, LABEL_FONT, LABEL_WIDTH), tone]);
  const width = 12 + Math.max(...lines.map(([text]) => widthOf(text, LABEL_FONT)));
  const height = 6 + LINE * lines.length;
  return h(
    link ? "a.load" : "g.load",
    { href: link, "aria-label": about, transform: `translate(${x - 2} ${y - height / 2})` },
    h("title", about),
    h("rect", { x: -width / 2, width, height, rx: 9 }),
    lines.map(([text, tone], index) => h("text", { class: tone, y: LINE * (index + 1) }, text)),
  );
}

function drawLoaded(node, place, loads, problem) {
  const [note, tone] = problem
    ? [problem.text.toLowerCase(), problem.tone]
    : node.function
      ? functionNote(node, loads.ofFunction(node.function))
      : [node.note];
  return drawNode({ ...node, note, tone, detail: problem?.detail, isAlarming: problem }, place);
}

export function drawNode({ id, shape, label, link, note, tone, detail, isAlarming }, place, props) {
  const middle = NODE.width / 2;
  return h(
    link ? "a.node" : "g.node",
    {
      key: id,
      href: link,
      class: `${shape} ${tone ?? ""}`,
      "aria-label": `${shape} ${label}`,
      "aria-description": note,
      transform: `translate(${place})`,
      ...props,
    },
    h("title", [label, detail].filter(Boolean).join("\n")),
    h("rect.box", { ...NODE, rx: 12 }),
    h("rect.chip", { x: middle - 14, y: 9, width: 28, height: 28, rx: 7 }),
    h("path.glyph", { d: SHAPES[shape], transform: `translate(${middle - 9} 14) scale(.75)` }),
    h("text.title", { x: middle, y: 54 }, fitted(label, "600 12px")),
    h("text.note", { x: middle, y: 69 }, fitted(note, "11px")),
    isAlarming &&
      h(
        "g.alarm",
        { transform: `translate(${NODE.width - 5} 5)` },
        h("circle", { r: 9 }),
        h("text", { y: 4 }, "!"),
      ),
  );
}

function functionNote({ isAbsent, health }, { instances, in_flight, p50 }) {
  if (isAbsent) return ["does not exist", "bad"];
  if (health && health.tone !== "good") return [health.text.toLowerCase(), health.tone];
  if (in_flight && p50 == null) return [`${count(in_flight)} running`];
  if (!instances) return ["at rest"];
  return [
    p50 == null ? plural(instances, "instance") : `${count(instances)} up · ${duration(p50)}`,
  ];
}
