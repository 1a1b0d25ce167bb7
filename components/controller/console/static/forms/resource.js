// Creates, changes and deletes a resource of any kind.

import { Refusal, dryRun, get, send } from "../core/api.js";
import { isSame, merged } from "../core/documents.js";
import { h } from "../core/dom.js";
import { go } from "../core/routing.js";
import { homeNamespace, session } from "../core/session.js";
import { sentence } from "../core/words.js";
import { at } from "../model/resources.js";
import { button } from "../widgets/basics.js";
import { Caution, ask, confirm, tell } from "../widgets/dialog.js";
import { editor } from "../widgets/editor.js";
import { toast } from "../widgets/toasts.js";
import { Form } from "./fields.js";

export const NAME = { label: "Name", path: "metadata.name", required: true };
export const NAMESPACE = {
  label: "Namespace",
  path: "metadata.namespace",
  required: true,
  when: () => !session.namespace && !session.grant?.namespace,
};

export function titleOfNew(noun, namespace = homeNamespace()) {
  return `New ${noun}${NAMESPACE.when() ? "" : ` in ${namespace}`}`;
}

export function createResource(type, fields, start, linkTo) {
  const document = { ...start, metadata: { namespace: homeNamespace(), ...start.metadata } };
  openForm(
    titleOfNew(type.noun, document.metadata.namespace),
    "Create",
    new Form([NAME, NAMESPACE, ...fields], document),
    async (resource) => {
      const made = await send("POST", type.collection, {}, resource);
      toast(`Created ${type.noun} ${made.name}`);
      if (linkTo) go(linkTo(made));
    },
  );
}

/**
 * `fields` may be a function of the stored resource. `losses(old, new)` gives what the user must
 * accept before a change is saved.
 */
export async function editResource(type, fields, address, losses = () => []) {
  const read = async () => ({ ...(await get(...at(type, address))), status: undefined });
  let stored = await read();
  const form = new Form(Array.isArray(fields) ? fields : fields(stored), structuredClone(stored));
  // The document holds its resourceVersion, so a change by someone else gets a 409.
  const save = async (resource, { confirmed, force }) => {
    if (isSame(resource, stored)) return toast("Nothing was changed", "warn");
    const lost =
      confirmed || !resource.spec ? [] : (await losses(stored, resource)).filter(Boolean);
    if (lost.length) throw new Caution(lost.join("\n"));
    const [target, params] = at(type, address);
    await send("PUT", target, { ...params, force }, resource);
    toast(`Saved ${type.noun} ${address.name}`);
  };
  const rebase = async (mine) => {
    const base = stored;
    stored = await read();
    return structuredClone(merged(base, mine, stored));
  };
  openForm(`Edit ${type.noun} ${address.name}`, "Save", form, save, rebase);
}

/** The dialog has `consequences`, and what the server says would go with it or still names it. */
export async function deleteResource(type, address, consequences, leaveTo) {
  const subject = `${type.noun} ${address.name}`;
  let warnings;
  try {
    warnings = await dryRun("DELETE", ...at(type, address));
  } catch (error) {
    if (error.status !== 409) throw error;
    return tell(`Cannot delete ${subject}`, error.message);
  }
  const losses = warnings.map((text) =>
    h("strong", sentence(text.replace(/^[\w ]+ '[^']*': /, ""))),
  );
  confirm(`Delete ${subject}?`, [...losses, consequences].flat(), "Delete", async () => {
    await send("DELETE", ...at(type, address), undefined, warnings);
    toast(`Deleted ${subject}`);
    if (leaveTo) go(leaveTo);
  });
}

/** The fields cover what is common. As JSON, every field of the resource can be set. */
function openForm(title, verb, form, submit, rebase) {
  let json = null;
  let flaw = "";
  const written = () => (json === null ? form.document : parsed(json));
  const switchMode = () => {
    try {
      if (json !== null) form.load(parsed(json));
      json = json === null ? JSON.stringify(form.document, null, 2) : null;
      flaw = "";
    } catch (error) {
      flaw = error.message;
    }
  };
  const change = (text) => (json = text);
  const remedy = (error, forget) => {
    if (error.status !== 409 || !rebase || !/someone else/.test(error.message)) return null;
    return button("Put my changes on the newer version", async () => {
      form.load(await rebase(written()));
      json = null;
      forget();
    });
  };
  ask({
    title,
    verb,
    body: (error) =>
      json === null
        ? form.draw(error)
        : [editor({ label: "JSON", text: json, filename: ".json", change }), h("p.bad", flaw)],
    aside: () =>
      button(json === null ? "Edit as JSON" : "Back to the form", switchMode, { tone: "quiet" }),
    remedy,
    submit: (consent) => submit(written(), consent),
  });
}

function parsed(json) {
  try {
    const document = JSON.parse(json);
    if (document?.constructor === Object) return document;
  } catch (error) {
    throw new Refusal(400, `This is not JSON: ${error.message}`);
  }
  throw new Refusal(400, "Write a JSON object, in curly braces.");
}
