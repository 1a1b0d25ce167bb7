// A window on some flows. It fits them in, and can be moved and zoomed.

import { h, redraw } from "../core/dom.js";
import { button } from "../widgets/basics.js";

const GAP = { x: 40, y: 20 };
const PADDING = 20;
// Keeps the buttons off the picture.
const FOOT = 18;
const LOWEST = 380;
// What is above and below the map on a page with no problems, and when it is scrolled to.
const [PAGE_AROUND, CARD_AROUND] = [290, 110];
// Scales at which its text is easy to read, and can just be read.
const [COMFORTABLE, LEGIBLE] = [0.8, 0.65];
const LARGEST = 2;
const ZOOM_STEP = 1.3;
const KEY_STEP = 60;
// A press that moves less than this is a click.
const DRAG = 4;

addEventListener("resize", redraw);

/**
 * `draw(flows, subject)` starts from the whole picture whenever `subject` changes. `room(flows)`
 * is how many of them, from the first, can be read when they are fitted in.
 */
export function viewport(name = "Flow of events") {
  let size = { width: 0, height: 0 };
  // Each is `{x, y, scale}`. `moved` is null until the user moves or zooms.
  let [whole, moved, shown, press] = [null, null, null, null];
  const camera = () => moved ?? whole;
  const pan = (x, y, from = camera()) => (moved = { ...from, x: from.x + x, y: from.y + y });
  const zoom = (factor, x = size.width / 2, y = size.height / 2) => {
    const from = camera();
    const scale = Math.min(Math.max(from.scale * factor, whole.scale / 2), LARGEST);
    const grown = scale / from.scale;
    moved = { scale, x: x - (x - from.x) * grown, y: y - (y - from.y) * grown };
  };
  const fit = () => (moved = null);
  const keys = {
    ArrowLeft: () => pan(KEY_STEP, 0),
    ArrowRight: () => pan(-KEY_STEP, 0),
    ArrowUp: () => pan(0, KEY_STEP),
    ArrowDown: () => pan(0, -KEY_STEP),
    "+": () => zoom(ZOOM_STEP),
    "=": () => zoom(ZOOM_STEP),
    "-": () => zoom(1 / ZOOM_STEP),
    0: fit,
  };
  const onkeydown = (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  };
  const drag = ({ currentTarget, pointerId, buttons, clientX, clientY }) => {
    if (!buttons) return (press = null);
    const [x, y] = [clientX - press.clientX, clientY - press.clientY];
    if (Math.hypot(x, y) < DRAG && !currentTarget.hasPointerCapture(pointerId)) return;
    // So the link under the pointer gets no click.
    currentTarget.setPointerCapture(pointerId);
    pan(x, y, press.from);
  };
  const listen = (svg) => {
    // The plain wheel scrolls the page. A pinch on a touchpad comes with ctrlKey.
    svg.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const { left, top } = svg.getBoundingClientRect();
      zoom(ZOOM_STEP ** (-event.deltaY / 100), event.clientX - left, event.clientY - top);
      redraw();
    });
    svg.parentNode.addEventListener("focusin", ({ target }) => {
      if (!moved || !target.matches("a:focus-visible")) return;
      const [inner, outer] = [target, svg].map((it) => it.getBoundingClientRect());
      const beyond = (low, high) =>
        Math.max(outer[low] - inner[low], 0) + Math.min(outer[high] - inner[high], 0);
      pan(beyond("left", "right"), beyond("top", "bottom"));
      redraw();
    });
  };
  const drawn = (svg, isNew) => {
    if (isNew) listen(svg);
    if (svg.clientWidth === size.width) return;
    size.width = svg.clientWidth;
    redraw();
  };
  const control = (label, shape, action) =>
    button(label, action, { shape, bare: true, repeats: true });
  const arranged = (flows) => {
    const [short, tall] = [PAGE_AROUND, CARD_AROUND].map((around) =>
      packed(
        flows,
        Math.max(size.width - 2 * PADDING, 1),
        Math.max(LOWEST, innerHeight - around) - 2 * PADDING - FOOT,
      ),
    );
    return short.scale >= COMFORTABLE ? short : tall;
  };
  const room = (flows) => {
    // Those that make it no smaller than the first does alone cost nothing.
    const least = Math.min(LEGIBLE, arranged(flows.slice(0, 1)).scale);
    return flows.findLastIndex((_, last) => arranged(flows.slice(0, last + 1)).scale >= least) + 1;
  };
  const draw = (flows, subject = "") => {
    if (subject !== shown) [shown, moved] = [subject, null];
    const { places, width, height, scale } = arranged(flows);
    size.height = Math.max(height * scale + 2 * PADDING + FOOT, 150);
    whole = {
      scale,
      x: (size.width - width * scale) / 2,
      y: (size.height - FOOT - height * scale) / 2,
    };
    const { x, y, scale: now } = camera();
    const place = ({ key, picture }, index) =>
      h("g.flow", { key, transform: `translate(${places[index]})` }, picture);
    return h(
      ".canvas",
      { class: moved && "moved" },
      h(
        "svg",
        {
          height: size.height,
          tabindex: 0,
          role: "group",
          "aria-label": `${name}. Arrow keys move it, and plus and minus zoom`,
          drawn,
          onkeydown,
          onpointerdown: ({ clientX, clientY }) => (press = { clientX, clientY, from: camera() }),
          onpointermove: press && ((event) => press && drag(event)),
          onpointerup: () => (press = null),
          ondragstart: (event) => event.preventDefault(),
        },
        h("g", { transform: `translate(${x} ${y}) scale(${now})` }, flows.map(place)),
      ),
      h(
        ".zoom",
        control("Zoom in", "plus", keys["+"]),
        control("Zoom out", "minus", keys["-"]),
        control("Fit the map", "fit", fit),
      ),
    );
  };
  return { draw, room };
}

/** The flows in rows, in their order, at the length of row that lets them be drawn largest. */
function packed(flows, width, height) {
  const attempts = Array.from({ length: 16 }, (_, step) => inRows(flows, width * 1.15 ** step));
  for (const it of attempts) it.scale = Math.min(1, width / it.width, height / it.height);
  return attempts.reduce((best, it) => (it.scale > best.scale ? it : best));
}

function inRows(flows, length) {
  const places = [];
  let [x, y, width, height] = [0, 0, 0, 0];
  for (const flow of flows) {
    if (x && x + flow.width > length) [x, y] = [0, height + GAP.y];
    places.push([x, y]);
    [width, height] = [Math.max(width, x + flow.width), Math.max(height, y + flow.height)];
    x += flow.width + GAP.x;
  }
  return { places, width, height };
}
