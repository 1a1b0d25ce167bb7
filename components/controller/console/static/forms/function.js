// The forms for a function.

import { Refusal, get, send } from "../core/api.js";
import { plural } from "../core/format.js";
import { go, href } from "../core/routing.js";
import { homeNamespace } from "../core/session.js";
import { ENVIRONMENT, FUNCTION, functionLink } from "../model/resources.js";
import { LANGUAGES, languageOf } from "../model/starters.js";
import { ask } from "../widgets/dialog.js";
import { toast } from "../widgets/toasts.js";
import { Form } from "./fields.js";
import { NAME, NAMESPACE, deleteResource, editResource, titleOfNew } from "./resource.js";

const EXECUTION = "spec.InvokeStrategy.ExecutionStrategy";
const UNKNOWN_LANGUAGE = { file: "main", code: "" };

const SETTINGS = [
  { label: "Entry point", path: "spec.package.functionName", example: "module.function" },
  { label: "Timeout in seconds", path: "spec.functionTimeout", type: "number", example: "60" },
  { label: "Most instances", path: "spec.concurrency", type: "number", example: "500" },
  {
    label: "Calls at once on an instance",
    path: "spec.requestsPerPod",
    type: "number",
    example: "1",
  },
  { label: "Variables", path: "spec.env", type: "variables", example: "NAME=value" },
  { label: "Secrets", path: "spec.secrets", type: "names" },
  { label: "Configmaps", path: "spec.configmaps", type: "names" },
  {
    label: "Topics that it may publish to",
    path: "spec.publishes",
    type: "list",
    wide: true,
    example: "orders.paid, audit.>",
  },
  {
    label: "Idle seconds before an instance ends",
    path: "spec.idletimeout",
    type: "number",
    more: true,
  },
  {
    label: "Executor",
    path: `${EXECUTION}.ExecutorType`,
    options: ["poolmgr", "newdeploy", "container"],
    more: true,
  },
  { label: "Minimum scale", path: `${EXECUTION}.MinScale`, type: "number", more: true },
  { label: "Maximum scale", path: `${EXECUTION}.MaxScale`, type: "number", more: true },
  {
    label: "Attempts of an async call",
    path: "spec.invocation.retry.maxAttempts",
    type: "number",
    example: "5",
    more: true,
  },
];

export function editFunction(address) {
  return editResource(FUNCTION, SETTINGS, address);
}

export async function deleteFunction(address) {
  const { namespace, name } = address;
  const queues = await get("v2/activity", { namespace, kind: "async" });
  const backlog = queues.find((it) => it.name === name)?.backlog;
  const consequences = [
    backlog > 0 && `It has ${plural(backlog, "async call")} waiting, which then cannot run.`,
    "Its instances end. Its triggers stay, and have nothing to call.",
  ];
  await deleteResource(FUNCTION, address, consequences, href("functions"));
}

export async function createFunction() {
  const environments = await get(ENVIRONMENT.collection);
  const offered = (draft) => environmentsFor(environments, draft.metadata?.namespace);
  const chosen = (draft) => offered(draft).find((it) => it.name === draft.environment);
  const starter = (draft) => LANGUAGES[chosen(draft)?.language] ?? UNKNOWN_LANGUAGE;
  const isUntouched = (code) => !code || Object.values(LANGUAGES).some((it) => it.code === code);
  const changed = (draft) => {
    if (!chosen(draft)) draft.environment = offered(draft)[0].name;
    if (isUntouched(draft.code)) draft.code = starter(draft).code;
  };
  const options = (draft) =>
    Object.fromEntries(
      offered(draft).map((it) => [it.name, it.isNew ? `${it.name} (new)` : it.name]),
    );
  const fields = [
    NAME,
    { ...NAMESPACE, changed },
    { label: "Environment", path: "environment", options, changed, required: true },
    { label: "Route", path: "route", example: "/hello", hint: "Optional. It takes GET and POST." },
    { label: "Code", path: "code", type: "code", filename: (draft) => starter(draft).file },
  ];
  const form = new Form(fields, { metadata: { namespace: homeNamespace() } });
  changed(form.document);
  const submit = async () => {
    const { document: draft } = form;
    if (!draft.code?.trim()) throw new Refusal(400, "The function has no code. Write some first.");
    await apply(draft, chosen(draft), starter(draft));
    toast(`Created function ${draft.metadata.name}`);
    go(functionLink(draft.metadata, "code"));
  };
  ask({ title: titleOfNew("function"), verb: "Create", body: (error) => form.draw(error), submit });
}

/** The namespace's own, and a new one for each language that has none. */
function environmentsFor(environments, namespace) {
  const own = environments
    .filter((it) => it.metadata.namespace === namespace)
    .map((it) => ({ name: it.metadata.name, language: languageOf(it) }));
  const lacking = Object.keys(LANGUAGES).filter(
    (language) => !own.some((it) => it.language === language || it.name === language),
  );
  return [...own, ...lacking.map((language) => ({ name: language, language, isNew: true }))];
}

/** In one request, so a refusal leaves nothing behind. */
async function apply(
  { metadata: { name, namespace } = {}, route, code },
  environment,
  { file, isBuilt },
) {
  const create = (kind, itsName, spec, filename) => ({
    resource: { kind, metadata: { name: itsName }, spec },
    mode: "create",
    filename,
  });
  const suffix = crypto.getRandomValues(new Uint32Array(1))[0].toString(16);
  const packageName = `${
    (name ?? "")
      .toLowerCase()
      .replace(/[^a-z0-9]/g, "")
      .slice(0, 26) || "code"
  }-${suffix}`;
  const literal = btoa(
    Array.from(new TextEncoder().encode(code), (byte) => String.fromCharCode(byte)).join(""),
  );
  const archive = { [isBuilt ? "source" : "deployment"]: { type: "literal", literal } };
  const items = [
    create("Function", name, {
      environment: environment.name,
      package: { packageref: { name: packageName } },
    }),
    create("Package", packageName, { environment: environment.name, ...archive }, file),
    environment.isNew &&
      create("Environment", environment.name, {
        runtime: { language: environment.language },
        poolsize: 3,
      }),
    route &&
      create("HTTPTrigger", name, {
        functionref: name,
        relativeurl: route,
        methods: ["GET", "POST"],
      }),
  ];
  await send("POST", "v2/apply", { namespace }, { items: items.filter(Boolean) });
}
