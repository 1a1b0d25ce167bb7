// What a function prints, as it comes.

import { batches, open } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { clock, moment } from "../../core/format.js";
import { href, param } from "../../core/routing.js";
import { FUNCTION, at } from "../../model/resources.js";
import { button, card, filterBox, loaded, remark } from "../../widgets/basics.js";

const TERMINAL_COLOURS = /\x1b\[[0-9;]*m/g;
const TYPING_PAUSE = 250;
// Seconds before a call from which its lines are sought, so the server reads little of the log.
const LOOKBACK = 120;

export function logsTab(view, address) {
  const log = followLog(view, address, 500, () => param("q"));
  let typing;
  const search = () => {
    clearTimeout(typing);
    typing = setTimeout(log.restart, TYPING_PAUSE);
  };
  return () =>
    card("Log", log.draw("tall"), [
      filterBox("Search the log", "q", search),
      button(log.isHeld() ? "Follow" : "Hold", log.toggle, {
        shape: log.isHeld() ? "play" : "pause",
      }),
    ]);
}

export function followLog(view, address, most, grep = () => "") {
  const [target, params] = at(FUNCTION, address, "logs");
  let lines = [];
  let held = null;
  let taken = 0;
  let isAtEnd = true;
  const take = (batch) =>
    (lines = [...lines, ...batch.slice(-most).map((line) => logLine(line, taken++))].slice(-most));
  // Each connection starts with the latest lines, so none is missed or shown twice.
  const source = view.follow(
    target,
    () => ({ ...params, follow: true, last: most, grep: grep(), ignore_case: true }),
    take,
    () => (lines = []),
  );
  const scrolling = {
    role: "log",
    tabindex: 0,
    onscroll: ({ target: it }) => (isAtEnd = it.scrollHeight - it.scrollTop - it.clientHeight < 30),
    drawn: (element) => isAtEnd && (element.scrollTop = element.scrollHeight),
  };
  const nothing = () =>
    remark(
      grep() ? "No line holds that text." : "Nothing yet. What the function prints appears here.",
    );
  return {
    restart: () => ((held = null), source.refresh()),
    isHeld: () => held !== null,
    toggle: () => (held = held ? null : lines),
    draw: (size) =>
      loaded([source], () =>
        (held ?? lines).length
          ? h(".log", { ...scrolling, class: size }, held ?? lines)
          : nothing(),
      ),
  };
}

/** The `last` lines that one call printed. */
export async function readCallLog({ id, namespace, function: name, time }, last) {
  const [target, params] = at(FUNCTION, { namespace, name }, "logs");
  const since = new Date((time - LOOKBACK) * 1000).toISOString();
  const lines = [];
  try {
    const response = await open("GET", target, { ...params, request_id: id, since, last });
    for await (const batch of batches(response)) lines.push(...batch);
  } catch (error) {
    if (error.status !== 404) throw error;
  }
  return lines;
}

export function logLine({ time, text, request_id, dropped }, key) {
  return h(
    ".line",
    { key, class: dropped ? "warn" : null },
    h("time.muted", { title: moment(time) }, clock(time)),
    h("span.text", text.replace(TERMINAL_COLOURS, "")),
    request_id &&
      h(
        "a",
        { href: href("traces", request_id), title: "This call's trace" },
        request_id.slice(-6),
      ),
  );
}
