// A code editor: a clear textarea over a coloured copy of its text.

import { h } from "../core/dom.js";
import { endingOf, highlight } from "./highlight.js";

// After Escape, Tab moves the focus on, so the editor is no trap for a keyboard.
let letsTabPass = false;
let coloured = {};
let takesFocus = false;

/** The next editor that is drawn takes the focus. */
export function focusEditor() {
  takesFocus = true;
}

/** `faultyLine` is marked, and scrolled to. */
export function editor({ label, text, filename, change, readonly, faultyLine }) {
  if (coloured.text !== text || coloured.filename !== filename) {
    const numbers = text
      .split("\n")
      .map((_, index) => index + 1)
      .join("\n");
    const copy = h("pre", { "aria-hidden": "true" }, highlight(text, filename), "\n");
    coloured = { text, filename, numbers, copy };
  }
  const input = h("textarea", {
    key: filename,
    "aria-label": label,
    value: text,
    readonly,
    wrap: "off",
    spellcheck: "false",
    autocapitalize: "off",
    oninput: ({ target }) => change(target.value),
    onkeydown: readonly ? null : (event) => assist(event, filename),
    drawn: (area) => {
      if (takesFocus) area.focus();
      takesFocus = false;
    },
  });
  const fault =
    faultyLine &&
    h(".fault", {
      key: `${filename} ${faultyLine}`,
      role: "img",
      "aria-label": `Error on line ${faultyLine}`,
      style: { "--line": faultyLine },
      drawn: (mark, isNew) => isNew && mark.scrollIntoView({ block: "nearest", inline: "start" }),
    });
  return h(
    ".editor",
    h("pre.gutter", { "aria-hidden": "true" }, coloured.numbers),
    h(".layers", fault, coloured.copy, input),
  );
}

function assist(event, filename) {
  const { key, target } = event;
  const passes = letsTabPass;
  if (key !== "Shift") letsTabPass = key === "Escape";
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const unit = { ".go": "\t", ".py": "    " }[endingOf(target.value, filename)] ?? "  ";
  const before = target.value.slice(0, target.selectionStart);
  const line = before.slice(before.lastIndexOf("\n") + 1);
  if (key === "Escape" && !passes) event.preventDefault();
  else if (key === "Enter")
    type(event, `\n${/^\s*/.exec(line)[0]}${/[:{[(]$/.test(line) ? unit : ""}`);
  else if (key === "Tab" && !passes) indent(event, unit, before.length - line.length);
}

function indent(event, unit, lineStart) {
  const { target, shiftKey } = event;
  if (!shiftKey && target.selectionStart === target.selectionEnd) return type(event, unit);
  const lines = target.value.slice(lineStart, target.selectionEnd);
  const moved = shiftKey
    ? lines.replace(new RegExp(`^${unit}`, "gm"), "")
    : lines.replace(/^(?=.)/gm, unit);
  const hadSelection = target.selectionStart !== target.selectionEnd;
  target.selectionStart = lineStart;
  type(event, moved);
  if (hadSelection) target.selectionStart = lineStart;
}

function type(event, text) {
  event.preventDefault();
  // Unlike setting the value, this can be undone.
  document.execCommand("insertText", false, text);
}
