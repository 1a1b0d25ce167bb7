// The one modal dialog.

import { Refusal, Unreachable } from "../core/api.js";
import { h, redraw } from "../core/dom.js";
import { guardUnsaved } from "../core/unsaved.js";
import { button, notice } from "./basics.js";

let current = null;
let opened = 0;

guardUnsaved(hasTyping);

export function hasTyping() {
  return Boolean(current?.hasTyping);
}

export function showDialog(title, content, style) {
  current = { title, content, style, key: ++opened };
  redraw();
}

export function closeDialog() {
  current = null;
  // Closing the element, and not only removing it, gives the focus back.
  document.querySelector("dialog")?.close();
  redraw();
}

/** Asks first if something was typed. A second try takes the question back. */
function leave() {
  if (hasTyping()) current.isLeaving = !current.isLeaving;
  else closeDialog();
}

export function dialog() {
  if (!current) return null;
  const { title, content, style, key } = current;
  const drawn = (element, isNew) => {
    // The browser may close it whatever the page says, as on a phone's Back button.
    if (!element.open) element.showModal();
    if (isNew) element.querySelector("input:enabled, select:enabled, textarea")?.focus();
  };
  const onkeydown = (event) => {
    if (event.key !== "Escape" || event.defaultPrevented) return;
    event.preventDefault();
    leave();
  };
  const onclose = () => current?.key === key && leave();
  return h(
    "dialog",
    { key, class: style, "aria-label": title, drawn, onkeydown, onclose },
    h("header", h("h2", title), button("Close", leave, { shape: "close", bare: true })),
    content(),
  );
}

/** Thrown by `submit` to say what would be lost. If the user goes on, it is called as `confirmed`. */
export class Caution extends Error {}

/**
 * A dialog that stays open, with all that was typed, until `submit` succeeds. That gets
 * `{confirmed, force}`: whether the user has accepted a caution, and the loss of pending events.
 */
export function ask({ title, verb, tone = "primary", style, body, aside, remedy, submit }) {
  let error = null;
  let isBusy = false;
  const attempt = async (consent) => {
    if (isBusy) return;
    [isBusy, error] = [true, null];
    try {
      await submit(consent);
      if (current === mine) closeDialog();
    } catch (failure) {
      if (![Refusal, Unreachable, Caution].some((type) => failure instanceof type)) throw failure;
      error = failure;
    } finally {
      isBusy = false;
    }
  };
  const wayOn = () =>
    error instanceof Caution
      ? [`${verb} anyway`, { confirmed: true }]
      : error?.message.startsWith("this would drop") && [
          `Drop them and ${verb.toLowerCase()}`,
          { confirmed: true, force: true },
        ];
  const oninput = () => {
    Object.assign(mine, { hasTyping: true, isLeaving: false });
    // What the user is asked to accept must be what is then sent.
    if (wayOn()) error = null;
  };
  const onsubmit = (event) => {
    event.preventDefault();
    return attempt({});
  };
  const trouble = (way) =>
    notice(
      way ? "warn" : "bad",
      h("span.verbatim.sentence", error.message),
      way
        ? button(way[0], () => attempt(way[1]), { tone: "danger" })
        : remedy?.(error, () => (error = null)),
    );
  const actions = () =>
    h(
      "footer.row",
      aside?.(),
      h(".spacer"),
      button(verb.startsWith("Cancel") ? "Go back" : "Cancel", leave),
      h(
        "button",
        {
          class: tone,
          "data-busy": isBusy && "true",
          // The second half of a double click on what opened the dialog may land here.
          onclick: (event) => event.detail > 1 && event.preventDefault(),
        },
        verb,
      ),
    );
  const question = () =>
    h(
      "footer.row",
      { key: "leaving", drawn: (row, isNew) => isNew && row.querySelector("button").focus() },
      h("strong.spacer", { role: "alert" }, "Discard what you typed?"),
      button("Keep editing", leave),
      button("Discard", closeDialog, { tone: "danger" }),
    );
  const content = () =>
    h(
      "form",
      { onsubmit, oninput },
      h(".body", body(error)),
      error && trouble(wayOn()),
      mine.isLeaving ? question() : actions(),
    );
  showDialog(title, content, style);
  const mine = current;
}

/** `consequences` are paragraphs, of which empty ones are left out. */
export function confirm(title, consequences, verb, submit) {
  const paragraphs = [consequences].flat().filter(Boolean);
  const body = () =>
    h(
      ".stack",
      paragraphs.map((text) => h("p", {}, text)),
    );
  ask({ title, verb, tone: "danger", style: "small", body, submit });
}

export function tell(title, text) {
  const content = () => [
    h(".body", h("p.sentence", text)),
    h("footer.row", h(".spacer"), button("OK", closeDialog)),
  ];
  showDialog(title, content, "small");
}
