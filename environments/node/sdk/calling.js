// Calls other functions of the namespace: at once, or stored and with retries.
"use strict";

const durations = require("./durations");
const { CallCancelled, CallError } = require("./errors");
const { message, request } = require("./session");

const LONGEST_POLL = 30;
// The router ends a wait before the caller's own timeout, so this is only for a router that hangs.
const LONGEST_CALL = 86400;
const QUOTED = 2000;

const quoted = (body) => body.toString().trim().slice(-QUOTED);

class Handle {
  #headers;

  constructor(id, options = {}) {
    this.id = id;
    this.#headers = { "Fissile-Function": options.function };
  }

  async result({ timeout = LONGEST_CALL } = {}) {
    const patience = durations.seconds(timeout, "timeout");
    const deadline = performance.now() / 1000 + patience;
    const left = () => deadline - performance.now() / 1000;
    do {
      const wait = Math.min(Math.max(left(), 0), LONGEST_POLL);
      const path = `${this.#path}?wait=${durations.text(wait)}`;
      const options = { wait, headers: this.#headers };
      const answer = await ask(`read the result of call ${this.id}`, "GET", path, options);
      if (answer.status === 200) return this.#outcome(JSON.parse(answer.body));
    } while (left() > 0);
    throw new DOMException(`call ${this.id} is still pending after ${patience} s`, "TimeoutError");
  }

  async cancel() {
    const options = { headers: this.#headers };
    const answer = await ask(`cancel call ${this.id}`, "DELETE", this.#path, options);
    return JSON.parse(answer.body).cancelled;
  }

  get #path() {
    return `/-/calls/${encodeURIComponent(this.id)}`;
  }

  #outcome({ state, status, reason, headers, body: text, body_base64: encoded }) {
    if (state === "cancelled") throw new CallCancelled(`call ${this.id} was cancelled`);
    const body = encoded ? Buffer.from(encoded, "base64") : Buffer.from(text);
    if (state === "failed") {
      const why = `call ${this.id} failed (${reason}): ${quoted(body)}`;
      throw new CallError(why, status || undefined, { body });
    }
    const type = Object.entries(headers).find(([name]) => name.toLowerCase() === "content-type");
    return valueOf(status, type?.[1], body);
  }
}

async function call(name, data, { headers, timeout, cause } = {}) {
  const own = { "Fissile-Timeout": durations.text(timeout, "timeout"), "Fissile-Cause": cause };
  const options = { ...contentOf(data, headers, own), wait: LONGEST_CALL };
  const answer = await ask(`call '${name}'`, "POST", `/-/call/${encodeURIComponent(name)}`, options);
  const { status, body } = answer;
  if (status < 300) return valueOf(status, answer.headers["content-type"], body);
  throw new CallError(`function '${name}' answered ${status}: ${quoted(body)}`, status, { body });
}

async function submit(name, data, { delay, id, headers, cause } = {}) {
  const wait = durations.text(delay, "delay");
  const own = { "Fissile-Delay": wait, "Fissile-Id": id, "Fissile-Cause": cause };
  const path = `/-/submit/${encodeURIComponent(name)}`;
  const answer = await ask(`submit '${name}'`, "POST", path, contentOf(data, headers, own));
  return new Handle(JSON.parse(answer.body).id);
}

function contentOf(data, headers, own) {
  return data === undefined ? { headers: { ...headers, ...own } } : message(data, headers, own);
}

// Throws what Fissile itself refuses, and returns anything else.
async function ask(what, method, path, options) {
  const answer = await request(method, path, options).catch((cause) => {
    throw new CallError(`cannot ${what}: ${cause.message}`, undefined, { cause });
  });
  const fromFunction = path.startsWith("/-/call/") && !answer.headers["x-fission-component"];
  if (answer.status < 300 || fromFunction) return answer;
  throw new CallError(`cannot ${what}: ${quoted(answer.body)}`, answer.status);
}

function valueOf(status, contentType = "", body) {
  const type = contentType.split(";")[0].trim().toLowerCase();
  if (status === 204 || !(body.length || type)) return undefined;
  if (type.startsWith("text/")) return body.toString();
  try {
    return /[/+]json$/.test(type) ? JSON.parse(body) : body;
  } catch {
    return body;
  }
}

module.exports = { Handle, call, submit };
