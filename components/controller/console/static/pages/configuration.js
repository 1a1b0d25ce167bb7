// The list of secrets, and that of configmaps.

import { h } from "../core/dom.js";
import { plural, some } from "../core/format.js";
import { scope, session } from "../core/session.js";
import { createConfiguration, editConfiguration, keysOf } from "../forms/configuration.js";
import { deleteResource } from "../forms/resource.js";
import { CONFIGMAP, FUNCTION, SECRET, functionLink, keyOf, labelOf } from "../model/resources.js";
import { readTriggers } from "../model/triggers.js";
import {
  card,
  empty,
  filterBox,
  filterTest,
  heading,
  link,
  listed,
  loaded,
  when,
  writeButton,
} from "../widgets/basics.js";
import { table } from "../widgets/table.js";

export function secretsPage(view) {
  return page(
    view,
    SECRET,
    "Secrets",
    "Passwords and keys for functions. Their values never leave the server.",
  );
}

export function configmapsPage(view) {
  return page(view, CONFIGMAP, "Configmaps", "Settings that functions read as files or variables.");
}

function page(view, type, title, about) {
  const resources = view.watch(type.collection, scope());
  const functions = view.watch(FUNCTION.collection, scope());
  const triggers = view.poll(async () => (type === SECRET ? readTriggers(session.namespace) : []));
  const create = () => createConfiguration(type);
  const actions = (resource) => {
    const { metadata } = resource;
    const keys = keysOf(resource);
    const loss = keys.length
      ? `This deletes its ${plural(keys.length, "key")} for good: ${some(keys)}.`
      : "It has no keys.";
    const options = { about: metadata.name, bare: true };
    return h(
      ".row",
      writeButton("Edit", () => editConfiguration(type, resource), {
        ...options,
        shape: "edit",
        disabled: resource.immutable,
      }),
      writeButton("Delete", () => deleteResource(type, metadata, loss), {
        ...options,
        shape: "trash",
      }),
    );
  };
  const list = (all) => {
    if (!all.length) {
      const action = writeButton(`Create a ${type.noun}`, create, { tone: "primary" });
      return card(
        "",
        empty(
          type.noun,
          `No ${type.noun}s yet`,
          "Make one, and name it in a function's settings.",
          { action },
        ),
      );
    }
    const users = usersOf(type, functions.value ?? [], triggers.value ?? []);
    const columns = [
      {
        title: "Name",
        style: "names",
        cell: (it) => h("strong", labelOf(it.metadata)),
        order: (it) => keyOf(it.metadata),
      },
      { title: "Keys", style: "names minor", cell: (it) => h("code", some(keysOf(it))) },
      {
        title: "Used by",
        style: "names minor",
        cell: (it) => links(users.get(keyOf(it.metadata))),
      },
      { title: "Created", style: "end minor", cell: (it) => when(it.metadata.creationTimestamp) },
      { title: "", style: "end", cell: actions },
    ];
    const passes = filterTest();
    const rows = all.filter((it) => passes(keyOf(it.metadata), ...keysOf(it)));
    return card(
      `All ${type.noun}s`,
      table(columns, rows, (it) => keyOf(it.metadata)),
      filterBox(`Filter ${type.noun}s`),
    );
  };
  return () => [
    heading(title, {
      about,
      actions: writeButton(`New ${type.noun}`, create, { shape: "plus", tone: "primary" }),
    }),
    loaded([resources], list),
  ];
}

/** The functions and triggers that name each, as `{name, link}`, by its key. */
function usersOf(type, functions, triggers) {
  const [whole, byKey, asVariables] =
    type === SECRET
      ? ["secrets", "secretKeyRef", "secretRef"]
      : ["configmaps", "configMapKeyRef", "configMapRef"];
  const namedBy = ({ spec }) =>
    [
      ...(spec[whole] ?? []),
      ...(spec.env ?? []).map((it) => it.valueFrom?.[byKey]),
      ...(spec.envFrom ?? []).map((it) => it[asVariables]),
    ].map((it) => it?.name);
  const uses = [
    ...functions.flatMap((it) =>
      [...new Set(namedBy(it))].map((used) => ({
        ...it.metadata,
        link: functionLink(it.metadata),
        used,
      })),
    ),
    ...triggers.map((it) => {
      const { secret, signature } = it.resource.spec;
      return { ...it, used: secret ?? signature?.secret };
    }),
  ];
  return Map.groupBy(
    uses.filter((it) => it.used),
    ({ namespace, used }) => keyOf({ namespace, name: used }),
  );
}

function links(users = []) {
  return listed(users.map((it) => link(it.link, it.name)));
}
