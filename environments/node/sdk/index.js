// What a function can ask of Fissile while it runs. `index.d.ts` describes it.
"use strict";

const { Handle, call, submit } = require("./calling");
const durations = require("./durations");
const errors = require("./errors");
const { message, request } = require("./session");
const state = require("./state");

const { CallCancelled, CallError, PublishError, Reject, RetryAfter, SessionError, StateError } =
  errors;

async function publish(topic, data, { key, id, delay, headers, cause } = {}) {
  const content = message(data, headers, {
    "Fissile-Key": key,
    "Fissile-Id": id,
    "Fissile-Delay": durations.text(delay, "delay"),
    "Fissile-Cause": cause,
  });
  await ask(`publish to topic '${topic}'`, "POST", `/${encodeURIComponent(topic)}`, content);
}

async function cancelDelayed(topic, id) {
  const path = `/-/delayed/${encodeURIComponent(topic)}/${encodeURIComponent(String(id).trim())}`;
  return JSON.parse(await ask(`cancel '${id}' of topic '${topic}'`, "DELETE", path)).cancelled;
}

async function ask(what, method, path, content) {
  const { status, body } = await request(method, path, content).catch((cause) => {
    throw new PublishError(`cannot ${what}: ${cause.message}`, undefined, { cause });
  });
  if (status >= 300) throw new PublishError(`cannot ${what}: ${body.toString().trim()}`, status);
  return body;
}

// `import` finds these names only in this plain form.
module.exports = {
  CallCancelled,
  CallError,
  Handle,
  PublishError,
  Reject,
  RetryAfter,
  SessionError,
  StateError,
  call,
  cancelDelayed,
  publish,
  state,
  submit,
};
