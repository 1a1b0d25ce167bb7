// The running call's session: a URL at its router, under which the SDK makes every request.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");
const http = require("node:http");
const { buffer } = require("node:stream/consumers");

// Holds the call that the running code descends from: its `request`, and how to `fail` it.
const current = new AsyncLocalStorage();

// It gives a connection up long before the router would, so none is closed under a request.
const agent = new http.Agent({ keepAlive: true, timeout: 30_000 });
const PATIENCE = 60;

function sessionUrl() {
  return current.getStore()?.request.headers["x-fissile-publish-url"];
}

// `path` is encoded already. `wait` is for how many seconds the router may hold its answer back.
async function request(method, path, options = {}) {
  const [call, base] = [current.getStore(), sessionUrl()];
  if (!call) throw new Error("it works only during a call");
  if (!base) throw new Error("the function declares none of --publishes, --calls and --state");
  if (options.wait !== undefined) return send(method, base, path, options);
  // One at a time, because the repeat of an event is known by the order of what it asks.
  const turn = (call.lastRequest ?? Promise.resolve()).then(() => send(method, base, path, options));
  call.lastRequest = turn.catch(() => {});
  return turn;
}

function send(method, base, path, { body = "", headers = {}, wait = 0 }) {
  const fields = { "Content-Length": Buffer.byteLength(body) };
  for (const [name, value] of Object.entries(headers)) {
    // Node writes headers as Latin-1, and the router reads UTF-8.
    if (value !== undefined && value !== null) {
      fields[name] = Buffer.from(String(value)).toString("latin1");
    }
  }
  // The path stays out of `URL`, which would resolve a key named "..".
  const url = new URL(base);
  const options = { method, agent, headers: fields, path: url.pathname.replace(/\/$/, "") + path };
  return new Promise((resolve, reject) => {
    const outgoing = http.request(url, options, (answer) => {
      const { statusCode: status, headers } = answer;
      buffer(answer).then((body) => resolve({ status, headers, body }), reject);
    });
    outgoing.setTimeout((wait + PATIENCE) * 1000, () => outgoing.destroy(new Error("timed out")));
    outgoing.on("error", reject).end(Buffer.from(body));
  });
}

function toJson(value) {
  const text = JSON.stringify(value, (_, each) => {
    if (typeof each !== "number" || Number.isFinite(each)) return each;
    throw new TypeError(`${each} has no JSON form`);
  });
  if (text === undefined) throw new TypeError(`${typeof value} has no JSON form`);
  return text;
}

// Text and bytes go as they are, and anything else as JSON. `own` are the SDK's headers.
function message(data, given = {}, own = {}) {
  let [body, type] = [data, "application/octet-stream"];
  if (typeof data === "string") type = "text/plain; charset=utf-8";
  else if (data instanceof ArrayBuffer) body = Buffer.from(data);
  else if (!(data instanceof Uint8Array)) [body, type] = [toJson(data), "application/json"];
  const typed = Object.keys(given).some((name) => name.toLowerCase() === "content-type");
  return { body, headers: { ...(typed ? {} : { "Content-Type": type }), ...given, ...own } };
}

module.exports = { current, message, request, send, sessionUrl, toJson };
