// The small parts that every page is made of.

import { h } from "../core/dom.js";
import { NONE, ago, count, due, moment } from "../core/format.js";
import { param, setParam } from "../core/routing.js";
import { may, session } from "../core/session.js";
import { icon } from "./icons.js";

/**
 * Its action runs once at a time, and once for a double click or a held key unless it `repeats`.
 * `needs` hides it from a token that may not do it.
 */
export function button(label, action, { shape, tone, needs, disabled, about, bare, repeats } = {}) {
  if (needs && !may(needs)) return null;
  const onclick = async ({ currentTarget: { dataset }, detail: clicks }) => {
    if (dataset.busy || (clicks > 1 && !repeats)) return;
    dataset.busy = "true";
    try {
      await action();
    } finally {
      delete dataset.busy;
    }
  };
  const name = about ? `${label} ${about}` : bare && label;
  const props = {
    type: "button",
    class: bare ? "bare" : tone,
    disabled,
    onclick,
    onkeydown: repeats ? null : ignoreHeldEnter,
    "aria-label": name,
    title: bare && name,
  };
  return h("button", props, shape && icon(shape), !bare && label);
}

export function ignoreHeldEnter(event) {
  if (event.repeat && event.key === "Enter") event.preventDefault();
}

export function writeButton(label, action, options) {
  return button(label, action, { needs: "write", ...options });
}

export function badge({ tone, text, detail }) {
  return h("span.badge", { class: tone, title: detail }, text);
}

export function statusBadge(status) {
  return badge({ tone: status && status < 400 ? "good" : "bad", text: status || "No answer" });
}

export function link(target, ...content) {
  return target ? h("a", { href: target }, content) : h("span", content);
}

/** A name, with its namespace where that is neither the default nor the chosen one. */
export function named({ namespace, name }, target) {
  return h(
    "a.name",
    { href: target },
    namespace !== (session.namespace || "default") && namespace && h("span.muted", `${namespace}/`),
    name,
  );
}

export function when(time) {
  return time ? h("time.muted", { title: moment(time) }, ago(time)) : NONE;
}

export function until(time) {
  return time ? h("time", { title: moment(time) }, due(time)) : h("span.faint", NONE);
}

export function meter(label, value, most, tone = "accent") {
  return h(".meter", {
    role: "progressbar",
    "aria-label": label,
    "aria-valuenow": value,
    "aria-valuemax": most,
    class: tone,
    style: { "--share": `${Math.min((100 * value) / (most || 1), 100)}%` },
  });
}

/** `items` with commas between, and only the first `most` of them. */
export function listed(items, most = 3) {
  const rest = items.length - most;
  const shown = items.slice(0, most).map((it, index) => [index > 0 && ", ", it]);
  return items.length ? [shown, rest > 0 && ` and ${count(rest)} more`] : figure(0);
}

/** A number that is only worth seeing when it is not zero. */
export function figure(number, { format = count, tone, target } = {}) {
  return number
    ? h(target ? "a" : "span", { class: tone, href: target }, format(number))
    : h("span.faint", NONE);
}

export function heading(title, { parent, about, state, actions } = {}) {
  return h(
    "header.heading",
    h(
      ".titles",
      parent && h("a.parent", { href: parent[1] }, parent[0]),
      h(".row", h("h1", title), state && badge(state)),
      about && h("p.muted", about),
    ),
    h(".row.actions", actions),
  );
}

export function card(title, content, actions) {
  return h(
    "section.card",
    { "aria-label": title },
    title && h("header", h("h2", title), h(".row", actions)),
    content,
  );
}

export function notice(tone, ...content) {
  return h(".notice", { class: tone, role: tone === "bad" ? "alert" : "status" }, content);
}

export function empty(shape, title, advice, { action, command } = {}) {
  return h(
    ".empty",
    h(".emblem", icon(shape)),
    h("h3", title),
    h("p.muted", advice),
    action,
    command && h("code", command),
  );
}

export function remark(text) {
  return h("p.remark.muted", text);
}

/** `[label, value]` pairs. Those with no value are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    given.map(([label, value]) => h("div", h("dt", label), h("dd", {}, value))),
  );
}

/** `[label, value, tone, link]` rows. */
export function tiles(rows) {
  const tile = ([label, value, tone, target]) =>
    h(
      target ? "a.tile" : ".tile",
      { href: target },
      h("span.muted", label),
      h("strong", { class: tone || null }, value),
    );
  return h(".tiles", rows.map(tile));
}

/** Draws `content` once every source has a value. */
export function loaded(sources, content) {
  if (sources.every((source) => source.value !== undefined))
    return content(...sources.map((it) => it.value));
  const error = sources.find((source) => source.error)?.error;
  return error ? notice("bad", error.message) : h("p.remark.muted.loading", "Loading…");
}

export function filterBox(label, name = "q", changed = () => {}) {
  const oninput = ({ target }) => {
    setParam(name, target.value);
    setParam("page", "");
    changed();
  };
  return h(
    "label.filter",
    icon("search"),
    h("input", {
      type: "search",
      placeholder: label,
      "aria-label": label,
      value: param(name),
      oninput,
    }),
  );
}

/** Whether the texts hold every word in the page's filter box. */
export function filterTest() {
  const words = param("q").toLowerCase().split(/\s+/);
  return (...texts) => {
    const all = texts.join(" ").toLowerCase();
    return words.every((word) => all.includes(word));
  };
}

/** For more options than `choices` has room for. They are `[value, label]` pairs. */
export function picker(label, value, options, choose) {
  const known = options.some(([option]) => option === value);
  return h(
    "select",
    { "aria-label": label, value, onchange: ({ target }) => choose(target.value) },
    [...options, ...(known ? [] : [[value, value]])].map(([option, text]) =>
      h("option", { key: option, value: option }, text),
    ),
  );
}

/** Buttons of which one is chosen, kept in the link. `options` maps values to labels. */
export function choices(name, options, changed = () => {}) {
  const choice = ([value, label]) => {
    const onclick = () => {
      setParam(name, value);
      setParam("page", "");
      changed();
    };
    return h(
      "button",
      { type: "button", "aria-pressed": String(param(name) === value), onclick },
      label,
    );
  };
  return h(".choices", { role: "group" }, Object.entries(options).map(choice));
}
