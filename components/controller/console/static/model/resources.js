// The kinds of resource: where the API keeps each, and how it fares.

import { href } from "../core/routing.js";
import { session } from "../core/session.js";
import { reworded } from "../core/words.js";

export const ENVIRONMENT = {
  kind: "Environment",
  noun: "environment",
  collection: "v2/environments",
};
export const FUNCTION = { kind: "Function", noun: "function", collection: "v2/functions" };
export const PACKAGE = { kind: "Package", noun: "package", collection: "v2/packages" };
export const ALIAS = { kind: "FunctionAlias", noun: "alias", collection: "v2/functionaliases" };
export const CANARY = { kind: "CanaryConfig", noun: "canary", collection: "v2/canaryconfigs" };
export const WORKFLOW = { kind: "Workflow", noun: "workflow", collection: "v2/workflows" };
export const SECRET = { kind: "Secret", noun: "secret", collection: "v2/secrets" };
export const CONFIGMAP = { kind: "ConfigMap", noun: "configmap", collection: "v2/configmaps" };

/** The path and the parameters of a request about one object, or about a part of it. */
export function at(type, { namespace, name }, part = "") {
  return [`${type.collection}/${encodeURIComponent(name)}${part && `/${part}`}`, { namespace }];
}

export function keyOf({ namespace, name }) {
  return `${namespace}/${name}`;
}

export function labelOf({ namespace, name }) {
  return namespace === (session.namespace || "default") ? name : `${namespace}/${name}`;
}

export function functionLink({ namespace, name }, tab) {
  return href("functions", namespace, name, tab);
}

export function appLink({ namespace, name }) {
  return href("apps", namespace, name);
}

/** The app that made it, if one did. */
export function appOf({ metadata: { namespace, labels } }) {
  const name = labels?.["fissile.io/app"];
  return name && { namespace, name };
}

/** The function that serves an app's OpenAPI document. */
export function documentOf(app) {
  return app && { ...app, name: `${app.name}-openapi` };
}

export function keyspaceLink({ namespace, name }) {
  return href("state", namespace, name);
}

export function condition(resource, type) {
  return resource.status?.conditions?.find((it) => it.type === type);
}

/** `{tone, text, detail}`, and `since` for a state that should pass by itself. */
export function health(resource) {
  const amiss = ["Ready", "UpToDate", "WithinMemory"]
    .map((type) => condition(resource, type))
    .find((it) => it && it.status !== "True");
  const isPassing = /Pending|Running|Building|Loading|Connecting/.test(amiss?.reason);
  if (resource.spec.paused && (!amiss || isPassing)) return { tone: "warn", text: "Paused" };
  const dropped = condition(resource, "NothingDropped");
  if (!amiss && dropped) return { tone: "warn", text: "Lost records", detail: dropped.message };
  if (!amiss) return { tone: "good", text: "Ready" };
  const reason = amiss.reason.replace(/(?<=[a-z])[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
  const isBuilding = isPassing && condition(resource, "PackageReady")?.status === "Unknown";
  const text = amiss.type === "UpToDate" ? `Update: ${reason.toLowerCase()}` : reason;
  return {
    tone: isPassing ? "warn" : "bad",
    text: isBuilding ? "Building" : text,
    detail: reworded(amiss.message),
    since: isPassing && new Date(amiss.lastTransitionTime),
  };
}
