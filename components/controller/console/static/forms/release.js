// The forms for versions, aliases and canaries.

import { send } from "../core/api.js";
import { ALIAS, CANARY, FUNCTION, at } from "../model/resources.js";
import { TRIGGER_TYPES, readTriggers } from "../model/triggers.js";
import { ask, confirm } from "../widgets/dialog.js";
import { toast } from "../widgets/toasts.js";
import { Form } from "./fields.js";
import { createResource, editResource } from "./resource.js";

export function publishVersion(address) {
  const form = new Form(
    [{ label: "Description", path: "description", wide: true, hint: "Optional." }],
    {},
  );
  const submit = async () => {
    const { name, created } = await send(
      "POST",
      ...at(FUNCTION, address, "publish"),
      form.document,
    );
    toast(created ? `Published ${name}` : `Nothing has changed since ${name}`);
  };
  ask({
    title: `Publish ${address.name}`,
    verb: "Publish",
    style: "small",
    body: (error) => form.draw(error),
    submit,
  });
}

function aliasFields(versions) {
  return [
    { label: "Version", path: "spec.version", options: versions },
    { label: "Its share in percent", path: "spec.weight", type: "number", example: "100" },
    {
      label: "Version that gets the rest",
      path: "spec.secondaryVersion",
      options: ["", ...versions],
    },
  ];
}

export function createAlias({ namespace, name }, versions) {
  createResource(ALIAS, aliasFields(versions), {
    metadata: { namespace },
    spec: { functionName: name, version: versions[0] },
  });
}

export function editAlias(address, versions) {
  return editResource(ALIAS, aliasFields(versions), address);
}

/** The version that a rollback leads to. While calls are split, that is the alias's own. */
export function wayBack({ spec, status }) {
  return (spec.weight != null && status?.resolvedVersion) || status?.history?.at(-1)?.version;
}

export function rollBack(alias) {
  const { metadata: address, spec } = alias;
  const to = wayBack(alias);
  const consequences = [
    `All its calls go to ${to}.`,
    spec.weight != null && `${spec.secondaryVersion} gets none, and a canary that moves them ends.`,
  ];
  confirm(`Roll ${address.name} back to ${to}?`, consequences, "Roll back", async () => {
    await send("POST", ...at(ALIAS, address, "rollback"), { to });
    toast(`${address.name} now points at ${to}`);
  });
}

export async function createCanary({ namespace, name }, versions) {
  const triggers = (await readTriggers(namespace)).filter((it) => it.functions.includes(name));
  const suggest = () => [...new Set([...versions, ...triggers.flatMap((it) => it.functions)])];
  const kinds = Object.fromEntries(Object.values(TRIGGER_TYPES).map((it) => [it.kind, it.title]));
  const fields = [
    {
      label: "Trigger",
      path: "spec.trigger",
      required: true,
      suggest: () => triggers.map((it) => it.name),
      hint: "It calls an alias, or splits its calls by weights.",
    },
    { label: "Kind of trigger", path: "spec.triggerKind", options: kinds },
    { label: "New version or function", path: "spec.newfunction", required: true, suggest },
    { label: "Old version or function", path: "spec.oldfunction", required: true, suggest },
    {
      label: "Percent to move each step",
      path: "spec.weightincrement",
      type: "number",
      example: "20",
    },
    { label: "Time between steps", path: "spec.duration", example: "2m" },
    {
      label: "Percent of failures to bear",
      path: "spec.failurethreshold",
      type: "number",
      example: "10",
    },
  ];
  const spec = {
    trigger: triggers[0]?.name,
    triggerKind: triggers[0]?.type.kind ?? "HTTPTrigger",
    newfunction: versions[0],
    oldfunction: versions[1],
  };
  createResource(CANARY, fields, { metadata: { namespace }, spec });
}
