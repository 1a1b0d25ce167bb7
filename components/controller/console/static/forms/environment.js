// The forms for an environment.

import { get } from "../core/api.js";
import { plural, some } from "../core/format.js";
import { ENVIRONMENT, FUNCTION } from "../model/resources.js";
import { LANGUAGES, languageOf } from "../model/starters.js";
import { createResource, deleteResource, editResource } from "./resource.js";

const TITLES = Object.fromEntries(
  Object.entries(LANGUAGES).map(([name, { title }]) => [name, title]),
);

const FIELDS = [
  {
    label: "Language",
    path: "spec.runtime.language",
    options: { "": "As the image's name says", ...TITLES },
  },
  {
    label: "Warm instances",
    path: "spec.poolsize",
    type: "number",
    hint: "They wait ready, so a first call is quick.",
  },
  {
    label: "Image",
    path: "spec.runtime.image",
    wide: true,
    example: "fission/python-env",
    hint: "Optional. It runs on Kubernetes only.",
  },
  { label: "Builder image", path: "spec.builder.image", more: true },
  { label: "Build command", path: "spec.builder.command", more: true },
  {
    label: "Seconds to end",
    path: "spec.terminationGracePeriod",
    type: "number",
    example: "90",
    more: true,
  },
  { label: "Image pull secret", path: "spec.imagepullsecret", more: true },
];

export function createEnvironment() {
  createResource(ENVIRONMENT, FIELDS, { spec: { runtime: { language: "python" }, poolsize: 3 } });
}

export function editEnvironment(address) {
  return editResource(ENVIRONMENT, FIELDS, address, losses);
}

async function losses(old, changed) {
  if (!changed.spec.runtime || languageOf(old) === languageOf(changed)) return [];
  const { namespace, name } = old.metadata;
  const functions = await get(FUNCTION.collection, { namespace });
  const users = functions
    .filter((it) => it.spec.environment?.name === name)
    .map((it) => it.metadata.name);
  const [from, to] = [old, changed].map(
    (it) => TITLES[languageOf(it)] ?? "an image's own language",
  );
  return [
    users.length > 0 &&
      `This runs ${plural(users.length, "function")}: ${some(users)}. Code for ${from} may not load in ${to}.`,
  ];
}

export function deleteEnvironment(address) {
  return deleteResource(ENVIRONMENT, address, "Its warm instances end.");
}
