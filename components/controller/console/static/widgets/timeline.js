// Rows of bars on one scale of time.

import { h } from "../core/dom.js";
import { duration } from "../core/format.js";

const DEEPEST = 8;

/** A bar is `[kind, start, length]`, and `labels` names each kind. */
export function timeline(bars, labels) {
  const start = Math.min(...bars.map(([, from]) => from));
  const span = Math.max(0, ...bars.map(([, from, length]) => from + length - start));
  const share = (seconds) => `${(100 * seconds) / (span || 1)}%`;
  const bar = ([kind, from, length]) =>
    h("i", {
      class: kind,
      title: `${labels[kind]}: ${duration(length)}`,
      style: { left: share(from - start), width: share(length) },
    });
  const marks = [0, 0.25, 0.5, 0.75, 1].map((part) =>
    h("span", part ? duration(span * part) : "0"),
  );
  return {
    start,
    span,
    ruler: h(".step.ruler", h("span"), h(".marks.muted", marks)),
    legend: Object.entries(labels).map(([kind, label]) =>
      h("span.legend", h("i", { class: kind }), h("span.muted", label)),
    ),
    /** It opens to show `body`. */
    row: ({ depth = 0, ...props }, title, own, body) =>
      h(
        "details.invocation",
        { ...props, style: { "--depth": Math.min(depth, DEEPEST) } },
        h("summary.step", h(".who", title), h(".track", own.map(bar))),
        h(".attempts.stack", body),
      ),
  };
}
