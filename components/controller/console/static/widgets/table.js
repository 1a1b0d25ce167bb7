// A table that sorts, and shows one page of its rows.

import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { param, setParam } from "../core/routing.js";
import { button, remark } from "./basics.js";

export const PAGE = 50;

/**
 * A column is `{title, cell, order, style}`. `order` gives what to sort by, and `style` is any of
 * `number`, `wide`, `names`, which wraps, `end` and `minor`, which a narrow screen leaves out.
 */
export function table(columns, rows, keyOf) {
  if (!rows.length) return remark("Nothing matches the filter.");
  const pages = Math.ceil(rows.length / PAGE);
  const page = Math.min(Math.max(parseInt(param("page")) || 1, 1), pages);
  const shown = sorted(rows, columns).slice((page - 1) * PAGE, page * PAGE);
  const line = (row) =>
    h(
      "tr",
      { key: keyOf(row) },
      columns.map(({ cell, style }) => h("td", { class: style }, cell(row))),
    );
  const first = (page - 1) * PAGE;
  return [
    h(
      ".scroller",
      h("table", h("thead", h("tr", columns.map(header))), h("tbody", shown.map(line))),
    ),
    pager(
      `${count(first + 1)}–${count(first + shown.length)} of ${count(rows.length)}`,
      page > 1 && (() => setParam("page", page - 1)),
      page < pages && (() => setParam("page", page + 1)),
    ),
  ];
}

/** For a source from `view.pages`. */
export function pagerOf(source) {
  const { total, next } = source.value;
  return pager(
    total > 0 && `${count(total)} in all`,
    !source.isFirst() && source.back,
    next && source.forward,
  );
}

function pager(note, back, forward) {
  const turn = (label, action) => button(label, action, { disabled: !action, repeats: true });
  return (
    Boolean(back || forward) &&
    h("footer.row.pager", h("span.muted", note), turn("Previous", back), turn("Next", forward))
  );
}

function directionOf({ title }) {
  return { [title]: "ascending", [`-${title}`]: "descending" }[param("sort")];
}

function header(column) {
  const { title, order, style } = column;
  const direction = order && directionOf(column);
  const descends = direction ? direction === "ascending" : style?.includes("number");
  const onclick = () => setParam("sort", descends ? `-${title}` : title);
  return h(
    "th",
    { class: style, scope: "col", "aria-sort": direction },
    order ? h("button", { type: "button", onclick }, title) : title,
  );
}

function sorted(rows, columns) {
  const column = columns.find((it) => it.order && directionOf(it));
  if (!column) return rows;
  const sign = directionOf(column) === "ascending" ? 1 : -1;
  const ranked = rows.map((row) => [column.order(row) ?? 0, row]);
  return ranked
    .sort(([one], [other]) => sign * ((one > other) - (one < other)))
    .map(([, row]) => row);
}
