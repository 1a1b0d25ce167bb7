// A form's fields. Each reads and writes one path of a document, and leaves the rest alone.

import { dig, put } from "../core/documents.js";
import { h } from "../core/dom.js";
import { editor } from "../widgets/editor.js";

const orNothing = (list) => (list.length ? list : undefined);
const pairsIn = (text) =>
  text
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => /^([^=]*)=?(.*)$/s.exec(line).slice(1));
const linesOf = (pairs) => pairs.map((pair) => pair.join("=")).join("\n");
const mapping = (text, convert) =>
  text.trim()
    ? Object.fromEntries(pairsIn(text).map(([key, value]) => [key.trim(), convert(value)]))
    : undefined;
// What is no number goes to the server as it is, which says what is wrong with it.
const numberOr = (text) =>
  text.trim() && Number.isFinite(Number(text)) ? Number(text) : text || undefined;

/** How a value is shown as text, and read back. */
const TYPES = {
  text: { show: (value) => String(value ?? ""), read: (text) => text.trim() || undefined },
  untrimmed: { show: (value) => value ?? "", read: (text) => text },
  lines: { rows: 3, show: (value) => value ?? "", read: (text) => text },
  number: { show: (value) => String(value ?? ""), read: numberOr },
  list: {
    show: (value) => (value ?? []).join(", "),
    read: (text) => orNothing(text.split(/[\s,]+/).filter(Boolean)),
  },
  names: {
    show: (value) => (value ?? []).map((it) => it.name).join(", "),
    read: (text, old) =>
      orNothing(
        text
          .split(/[\s,]+/)
          .filter(Boolean)
          .map((name) => old?.find((it) => it.name === name) ?? { name }),
      ),
  },
  pairs: {
    rows: 3,
    show: (value) => linesOf(Object.entries(value ?? {})),
    read: (text) => mapping(text, String),
  },
  weights: {
    rows: 2,
    show: (value) => linesOf(Object.entries(value ?? {})),
    read: (text) => mapping(text, numberOr),
  },
  variables: {
    rows: 3,
    show: (value) =>
      linesOf((value ?? []).filter(fitsOneLine).map((it) => [it.name, it.value ?? ""])),
    read: (text, old) =>
      orNothing([
        ...(old ?? []).filter((it) => !fitsOneLine(it)),
        ...pairsIn(text).map(([name, value]) => ({ name: name.trim(), value })),
      ]),
  },
};

function fitsOneLine(variable) {
  return !variable.valueFrom && !/[\r\n]/.test(variable.value ?? "");
}

/**
 * A field is `{label, path, type, hint, example, options, suggest, required, fixed, wide, more, when}`.
 * `more` folds it away, `when(document)` says whether it applies, and `fixed(document)` disables it.
 */
export class Form {
  // As typed, which may be halfway to a value.
  #texts = new Map();

  constructor(fields, document) {
    this.fields = fields;
    this.load(document);
  }

  load(document) {
    this.document = document;
    this.original = structuredClone(document);
    this.#texts.clear();
  }

  draw(error) {
    const applying = this.fields.filter((field) => field.when?.(this.document) ?? true);
    const faulty = (field) =>
      error?.problems?.some(({ path }) => `${path.join(".")}.`.startsWith(`${field.path}.`));
    const group = (fields) =>
      h(
        ".fields",
        fields.map((field) => this.#field(field, faulty(field))),
      );
    const folded = applying.filter((field) => field.more);
    const drawn = (details) => (details.open ||= folded.some(faulty));
    return [
      group(applying.filter((field) => !field.more)),
      folded.length > 0 &&
        h("details.more", { drawn }, h("summary", "More settings"), group(folded)),
    ];
  }

  #set(field, value) {
    put(this.document, field.path, value);
    field.changed?.(this.document);
  }

  #field(field, isFaulty) {
    const { label, path, type, hint, required } = field;
    const value = dig(this.document, path);
    const id = `field-${path}`;
    const advice = typeof hint === "function" ? hint(this.document) : hint;
    const props = {
      id,
      required,
      disabled: field.fixed?.(this.document),
      "aria-invalid": isFaulty && "true",
      "aria-describedby": advice && `${id}-hint`,
    };
    const isWide = field.wide || TYPES[type]?.rows || type === "code" || type === "some";
    return h(
      ".field",
      {
        key: path,
        class: [isWide && "wide", type === "switch" && "switch"].filter(Boolean).join(" "),
      },
      h("label", { for: id }, label),
      this.#control(field, value, props),
      advice && h("small.muted", { id: `${id}-hint` }, advice),
    );
  }

  #control(field, value, props) {
    const set = (next) => this.#set(field, next);
    const options =
      typeof field.options === "function" ? field.options(this.document) : field.options;
    if (field.type === "code")
      return editor({
        label: field.label,
        text: value ?? "",
        filename: field.filename(this.document),
        change: set,
        faultyLine: field.faultyLine?.(),
      });
    if (field.type === "switch") {
      return h("input", {
        ...props,
        type: "checkbox",
        checked: Boolean(value),
        oninput: ({ target }) => set(target.checked || undefined),
      });
    }
    if (field.type === "some") {
      const chosen = value ?? [];
      const toggle = (option) =>
        set(chosen.includes(option) ? chosen.filter((it) => it !== option) : [...chosen, option]);
      const box = (option) =>
        h(
          "label",
          h("input", {
            type: "checkbox",
            checked: chosen.includes(option),
            oninput: () => toggle(option),
          }),
          option,
        );
      return h(".row.boxes", { role: "group", "aria-label": field.label }, options.map(box));
    }
    if (options) {
      const pairs = Array.isArray(options)
        ? options.map((it) => [it, it])
        : Object.entries(options);
      if (!pairs.some(([option]) => option === (value ?? "")))
        pairs.unshift([value ?? "", value ?? ""]);
      const oninput = ({ target }) => set(target.value || undefined);
      return h(
        "select",
        { ...props, value: value ?? "", oninput },
        pairs.map(([option, text]) => h("option", { value: option }, text)),
      );
    }
    return this.#typed(field, value, props);
  }

  #typed(field, value, props) {
    const { rows, show, read } = TYPES[field.type ?? "text"];
    const oninput = ({ target }) => {
      this.#texts.set(field.path, target.value);
      this.#set(field, read(target.value, dig(this.original, field.path)));
    };
    const text = this.#texts.get(field.path) ?? show(value);
    const shared = {
      ...props,
      value: text,
      oninput,
      placeholder: field.example,
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
    };
    if (rows) return h("textarea", { ...shared, rows });
    const list = field.suggest && `${props.id}-list`;
    const suggestions = field
      .suggest?.(this.document)
      .filter((it) => it.includes(text))
      .slice(0, 30);
    return [
      h("input", { ...shared, list }),
      list &&
        h(
          "datalist",
          { id: list },
          suggestions.map((it) => h("option", it)),
        ),
    ];
  }
}
