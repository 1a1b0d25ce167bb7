// Describes elements as values, and patches the page to match. A string is only ever text.

const SVG = "http://www.w3.org/2000/svg";
const LIVE_PROPERTIES = ["value", "checked"];

class Tag {
  constructor(name, props, children) {
    Object.assign(this, { name, props, children });
  }
}

/** `h("a.button", {href}, "text")`. Besides attributes, props has `key`, `onNAME` and `drawn`. */
export function h(selector, ...children) {
  const [name, ...classes] = selector.split(".");
  const props = children[0]?.constructor === Object ? { ...children.shift() } : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  return new Tag(name || "div", props, children);
}

const drawnTags = new WeakMap();
const drawnChildren = new WeakMap();
let draw = null;
let isScheduled = false;

export function mount(element, describe) {
  draw = () => {
    const hooks = [];
    patchChildren(element, [describe()], hooks);
    for (const hook of hooks) hook();
  };
  redraw();
}

export function redraw() {
  if (isScheduled) return;
  isScheduled = true;
  queueMicrotask(() => {
    isScheduled = false;
    draw?.();
  });
}

/** A child is known by its key, or else by its place, which a list before it does not move. */
function* placed(children, prefix) {
  for (const [index, child] of children.entries()) {
    if (Array.isArray(child)) yield* placed(child, `${prefix}${index}.`);
    else if (child != null && child !== false && child !== "") {
      yield [child.props?.key == null ? prefix + index : `${prefix}=${child.props.key}`, child];
    }
  }
}

function patchChildren(parent, children, hooks) {
  const before = drawnChildren.get(parent) ?? new Map();
  const after = new Map();
  for (let [place, child] of placed(children, "")) {
    // Children that share a key are all drawn.
    if (after.has(place)) place += ` ${after.size}`;
    after.set(place, patch(parent, before.get(place), child, hooks));
  }
  for (const [place, node] of before) if (after.get(place) !== node) node.remove();
  let next = parent.firstChild;
  for (const node of after.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  drawnChildren.set(parent, after);
}

function patch(parent, node, child, hooks) {
  if (!(child instanceof Tag)) {
    if (!(node instanceof Text)) return new Text(child);
    if (node.data !== String(child)) node.data = child;
    return node;
  }
  let old = node && drawnTags.get(node);
  if (old === child) return node;
  if (old?.name !== child.name) {
    const isSvg = child.name === "svg" || parent.namespaceURI === SVG;
    node = isSvg ? document.createElementNS(SVG, child.name) : document.createElement(child.name);
    old = null;
  }
  const { props } = child;
  for (const name in { ...old?.props, ...props }) {
    if (props[name] !== old?.props[name]) setProp(node, name, props[name]);
  }
  patchChildren(node, child.children, hooks);
  for (const name of LIVE_PROPERTIES) {
    if (name in props && node[name] !== props[name]) node[name] = props[name];
  }
  if (props.drawn) hooks.push(() => props.drawn(node, !old));
  drawnTags.set(node, child);
  return node;
}

function setProp(node, name, value) {
  if (name === "key" || name === "drawn" || LIVE_PROPERTIES.includes(name)) return;
  if (name.startsWith("on")) node[name] = value ? (event) => handle(value, event) : null;
  else if (name === "style") for (const key in value) node.style.setProperty(key, value[key]);
  else if (value == null || value === false) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}

async function handle(handler, event) {
  try {
    const result = handler(event);
    redraw();
    await result;
  } finally {
    redraw();
  }
}
