// The form for a secret or a configmap. The API sends no secret's value, so none can be shown.

import { Refusal, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { homeNamespace } from "../core/session.js";
import { SECRET, at } from "../model/resources.js";
import { button } from "../widgets/basics.js";
import { ask } from "../widgets/dialog.js";
import { toast } from "../widgets/toasts.js";
import { Form } from "./fields.js";
import { NAME, NAMESPACE, titleOfNew } from "./resource.js";

export function keysOf({ data, binaryData }) {
  return Object.keys({ ...data, ...binaryData }).sort();
}

export function createConfiguration(type) {
  const form = new Form([NAME, NAMESPACE], { metadata: { namespace: homeNamespace() } });
  const entries = new Entries(type, {});
  entries.add();
  const submit = async () => {
    const made = await send(
      "POST",
      type.collection,
      {},
      { ...form.document, ...entries.changes() },
    );
    toast(`Created ${type.noun} ${made.name}`);
  };
  const body = (error) => h(".stack", form.draw(error), entries.draw());
  ask({ title: titleOfNew(type.noun), verb: "Create", body, submit });
}

export function editConfiguration(type, resource) {
  const { metadata } = resource;
  const entries = new Entries(type, resource);
  const submit = async () => {
    const changes = entries.changes();
    if (!Object.keys(changes).length) return toast("Nothing was changed", "warn");
    // Only the keys that were changed here, so another person's change to the rest stands.
    await send("PATCH", ...at(type, metadata), changes);
    toast(`Saved ${type.noun} ${metadata.name}`);
  };
  ask({
    title: `Edit ${type.noun} ${metadata.name}`,
    verb: "Save",
    body: () => entries.draw(),
    submit,
  });
}

/** A row is `{key, stored, typed, isRemoved}`. `stored` names the field that holds its key now. */
class Entries {
  #made = 0;

  constructor(type, resource) {
    this.isSecret = type === SECRET;
    this.values = resource.data ?? {};
    const stored = (key) => (Object.hasOwn(this.values, key) ? "data" : "binaryData");
    this.rows = keysOf(resource).map((key) => ({ id: key, key, stored: stored(key) }));
  }

  add() {
    this.rows.push({ id: `+${++this.#made}`, key: "", typed: "" });
  }

  /** As a merge patch. */
  changes() {
    const patch = {};
    const set = (field, key, value) => (patch[field] = { ...patch[field], [key]: value });
    const kept = this.rows.filter((it) => !it.isRemoved);
    for (const { key, stored } of this.rows.filter((it) => it.isRemoved)) set(stored, key, null);
    for (const { key, stored, typed } of kept) {
      if (kept.filter((it) => it.key === key).length > 1)
        throw new Refusal(400, `The key ${key} is there twice.`);
      // An empty box leaves a secret's value as it is.
      if (stored && (typed === undefined || (this.isSecret && !typed))) continue;
      // A textarea knows only LF.
      const text =
        stored && this.values[key]?.includes("\r\n") ? typed.replaceAll("\n", "\r\n") : typed;
      set(this.isSecret ? "stringData" : "data", key, text);
    }
    return patch;
  }

  draw() {
    return h(
      ".stack.entries",
      this.rows.length > 0 && h(".entry", h("span", "Key"), h("span", "Value")),
      this.rows.map((row, index) => this.#row(row, index + 1)),
      h(
        ".row",
        button("Add a key", () => this.add(), { shape: "plus", repeats: true }),
      ),
    );
  }

  #row(row, number) {
    const { id, key, stored, typed, isRemoved } = row;
    const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
    const name = h("input", {
      ...plain,
      "aria-label": `Key ${number}`,
      value: key,
      required: true,
      oninput: ({ target }) => (row.key = target.value.trim()),
    });
    const text = typed ?? this.values[key]?.replaceAll("\r\n", "\n") ?? "";
    const value = h("textarea", {
      ...plain,
      class: this.isSecret && text && "masked",
      "aria-label": stored ? `Value of ${key}` : `Value ${number}`,
      rows: Math.min(text.split("\n").length, 8),
      placeholder: stored && this.isSecret && "Not shown. Type to replace it",
      value: text,
      oninput: ({ target }) => (row.typed = target.value),
    });
    const toggle = () => (stored ? (row.isRemoved = !isRemoved) : this.rows.splice(number - 1, 1));
    return h(
      ".entry",
      { key: id },
      stored ? h("code", key) : name,
      isRemoved
        ? h("span.bad", "Saving removes it.")
        : stored === "binaryData"
          ? h("span.muted", "Binary data")
          : value,
      button(isRemoved ? "Keep" : "Remove", toggle, {
        about: key || `key ${number}`,
        shape: isRemoved ? "again" : "trash",
        bare: true,
      }),
    );
  }
}
