// Line icons on a grid of 24.

import { h } from "../core/dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

export const SHAPES = {
  map: `${ring(5, 12, 2.5)}${ring(19, 5.5, 2.5)}${ring(19, 18.5, 2.5)}M7.4 11l9.2-4.4M7.4 13l9.2 4.4`,
  function: "M8 6l-6 6 6 6M16 6l6 6-6 6M13.5 5l-3 14",
  trigger: "M13 3L5 13.5h6L10.5 21 19 10h-6z",
  topic: "M4 7h16M4 12h16M4 17h10",
  http: `${ring(12, 12, 9)}M3 12h18M12 3c-5 5-5 13 0 18M12 3c5 5 5 13 0 18`,
  timer: `${ring(12, 12, 9)}M12 7v5l3.5 2`,
  watch: `M2 12c5-9 15-9 20 0-5 9-15 9-20 0${ring(12, 12, 2.5)}`,
  broker: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.1M8 17h.1",
  trace: "M3 6h8M8 12h9M14 18h7",
  dead: "M12 4L2.5 20h19zM12 10v4.5M12 17.2v.1",
  environment: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  search: `${ring(10.5, 10.5, 6.5)}M15.5 15.5L21 21`,
  plus: "M12 5v14M5 12h14",
  play: "M7 4.5v15l12-7.5z",
  pause: "M8 5v14M16 5v14",
  again: "M4 4v5h5M4.5 9A8 8 0 1 1 4 13",
  edit: "M4 20l1-5L16 4l4 4L9 19zM13.5 6.5l4 4",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  send: "M21 3L3 10l7.5 3.5L14 21zM10.5 13.5L21 3",
  close: "M6 6l12 12M18 6L6 18",
  theme: `${ring(12, 12, 9)}M12 3v18M12 8l6-2.5M12 13l8.5-3.5M12 18l8.5-3.5`,
  leave: "M10 4H5v16h5M15 8l4 4-4 4M9 12h10",
  version: `M3 4h9l9 9-8 8-10-9z${ring(8, 8.5, 0.6)}`,
  minus: "M5 12h14",
  fit: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  check: "M5 12.5l4.5 4.5L19 7.5",
  secret: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  configmap: `M4 7h9M19 7h1M4 17h1M11 17h9${ring(16, 7, 2.5)}${ring(8, 17, 2.5)}`,
  workflow: "M3 4h7v6H3zM14 14h7v6h-7zM6.5 10v7H14",
  app: "M4 4h7v7H4zM13 4h7v7h-7zM4 13h7v7H4zM13 13h7v7h-7z",
  state: "M4 6c0-4 16-4 16 0s-16 4-16 0v12c0 4 16 4 16 0V6M4 12c0 4 16 4 16 0",
  delayed: "M6 3h12M6 21h12M7 3c0 10 10 8 10 18M17 3c0 10-10 8-10 18",
  signal: "M6 21V4h12l-3 4.5 3 4.5H6",
  choice: "M12 3l9 9-9 9-9-9z",
  branches: "M3 12h18M7 12c4 0 3-7 7-7h7M7 12c4 0 3 7 7 7h7",
  logs: "M4 6l5 5-5 5M12 18h8",
};

export function icon(name) {
  return h(
    "svg.icon",
    { viewBox: "0 0 24 24", "aria-hidden": "true" },
    h("path", { d: SHAPES[name] ?? SHAPES.trigger }),
  );
}
