// JSON values under keys. A change that is made for an event is applied once, however often it runs.
"use strict";

const fs = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const durations = require("./durations");
const { StateError } = require("./errors");
const { request, send, sessionUrl, toJson } = require("./session");

const REPEAT = "fissile-state-repeat";
const TTL = "X-Fission-State-TTL";
// Milliseconds for which `update` tries again while others change the key first.
const UPDATE_FOR = 30_000;

async function get(key, fallback) {
  const answer = await ask("GET", key, { allowed: "not_found" });
  return answer.status === 404 ? fallback : valueOf(key, answer.body);
}

async function set(key, value, options) {
  await ask("PUT", key, { body: toJson(value), headers: headersOf(options) });
}

async function add(key, n = 1, options = {}) {
  if (typeof n !== "number") throw new TypeError(`state.add takes a number, not ${typeof n}`);
  const change = { action: "/add", body: toJson(n), headers: headersOf(options) };
  return valueOf(key, (await ask("POST", key, change)).body);
}

async function update(key, change, options = {}) {
  const deadline = performance.now() + UPDATE_FOR;
  const reading = { "Fissile-State-Update": "1", "Fissile-Cause": options.cause };
  const headers = headersOf(options);
  headers[TTL] ??= "keep";
  for (let conflicts = 1; ; conflicts += 1) {
    const old = await ask("GET", key, { headers: reading, allowed: "not_found" });
    if (old.headers[REPEAT]) return valueOf(key, old.body);
    const value = old.status === 404 ? structuredClone(options.default) : valueOf(key, old.body);
    const body = toJson(await change(value));
    headers["If-Match"] = old.headers["x-fission-state-version"] ?? "0";
    const allowed = performance.now() < deadline ? "version_conflict" : "";
    const stored = await ask("PUT", key, { body, headers, allowed });
    if (stored.status !== 412) return valueOf(key, stored.status === 200 ? stored.body : body);
    await sleep(Math.random() * Math.min(conflicts, 20));
  }
}

async function remove(key, options) {
  await ask("DELETE", key, { headers: headersOf(options) });
}

async function list(prefix = "") {
  const keys = [];
  let cursor = "";
  do {
    const query = `?prefix=${encodeURIComponent(prefix)}&cursor=${encodeURIComponent(cursor)}`;
    const answer = await exchange("GET", `${query}&limit=1000`, {});
    if (answer.status !== 200) throw refusal("cannot list the keys", answer);
    const page = JSON.parse(answer.body);
    keys.push(...page.keys);
    cursor = page.cursor;
  } while (cursor);
  return keys;
}

function headersOf({ ttl, cause } = {}) {
  return { [TTL]: durations.text(ttl, "ttl"), "Fissile-Cause": cause };
}

// Throws for any refusal but that with the code `allowed`.
async function ask(method, key, { action = "", allowed = "", ...options }) {
  if (typeof key !== "string" || !key) throw new TypeError("a key is text that is not empty");
  const answer = await exchange(method, `/${encodeURIComponent(key)}${action}`, options);
  if (answer.status < 300) return answer;
  const verb = method === "GET" ? "read" : "change";
  const error = refusal(`cannot ${verb} '${key.slice(0, 80)}'`, answer);
  if (!allowed || error.code !== allowed) throw error;
  return answer;
}

async function exchange(method, path, options) {
  try {
    if (sessionUrl()) return await request(method, `/-/state${path}`, options);
    const headers = { ...credentials(), ...options.headers };
    const base = process.env.FISSION_STATE_URL;
    return await send(method, base, `/v1/state${path}`, { ...options, headers });
  } catch (cause) {
    throw new StateError(`cannot reach the state: ${cause.message}`, undefined, { cause });
  }
}

// For code that runs outside any call, as at import.
function credentials() {
  const file = process.env.FISSION_STATE_TOKEN_PATH;
  if (!file || !fs.existsSync(file)) {
    throw new Error("this function keeps no state; turn that on with `fissile fn update --state`");
  }
  const { token, namespace, keyspace } = JSON.parse(fs.readFileSync(file));
  return {
    Authorization: `Bearer ${token}`,
    "X-Fission-State-Namespace": namespace,
    "X-Fission-State-Keyspace": keyspace,
  };
}

function refusal(what, { status, headers, body }) {
  const isJson = headers["content-type"]?.includes("json");
  const { error, code } = isJson ? JSON.parse(body) : { error: body.toString().trim() };
  return new StateError(`${what}: ${error}`, status, { code });
}

function valueOf(key, body) {
  try {
    return JSON.parse(body);
  } catch {
    throw new StateError(`the value of '${key}' is not JSON; set it anew, with text in quotes`);
  }
}

module.exports = { get, set, add, update, delete: remove, list };
