// Requests to the API.

import { redraw } from "./dom.js";
import { dropToken, session } from "./session.js";
import { reworded } from "./words.js";

const READ_TIMEOUT = 20_000;
const GATEWAY_FAILURES = [502, 504];

export class Refusal extends Error {
  constructor(status, message, problems = []) {
    super(reworded(message));
    Object.assign(this, { status, problems });
  }
}

export class Unreachable extends Error {
  message = "The server did not answer. Try again when it is back.";
}

/** `changed` follows a write or an outage, and `warning` carries the server's text. */
export const news = new EventTarget();

/** A tag for templates, which keeps each value within one part of the path. */
export function path(parts, ...values) {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

/** A list repeats its parameter. */
export function queryOf(params = {}) {
  const pairs = Object.entries(params).flatMap(([name, value]) =>
    [value].flat().map((it) => [name, it]),
  );
  const given = pairs.filter(([, value]) => ![undefined, null, "", false].includes(value));
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export async function open(method, target, params, { body, headers, signal } = {}) {
  let response;
  try {
    // Relative to the page, so that it holds behind a proxy that adds a prefix.
    response = await fetch(`../${target}${queryOf(params)}`, {
      method,
      body,
      signal,
      cache: "no-store",
      headers: {
        Authorization: `Bearer ${session.token}`,
        Accept: "application/problem+json",
        ...headers,
      },
    });
  } catch {
    throw lost(signal);
  }
  if (GATEWAY_FAILURES.includes(response.status)) throw lost();
  setOnline(true);
  if (!response.ok) throw await refusalIn(response);
  return response;
}

export async function get(target, params) {
  return bodyOf(await open("GET", target, params, { signal: AbortSignal.timeout(READ_TIMEOUT) }));
}

/** For an answer with users' values in it, whose long integers must not be rounded. */
export async function getExactly(target, params) {
  const response = await open("GET", target, params, { signal: AbortSignal.timeout(READ_TIMEOUT) });
  return bodyOf(response, (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context
      ? JSON.rawJSON(context.source)
      : value,
  );
}

/** The warnings that a write would bring. It changes nothing. */
export async function dryRun(method, target, params) {
  return warningsIn(await open(method, target, { ...params, dryRun: true }));
}

function warningsIn(response) {
  const found = (response.headers.get("Warning") ?? "").matchAll(/299 - ("(?:[^"\\]|\\.)*")/g);
  return [...found].map(([, quoted]) => reworded(JSON.parse(quoted)));
}

/** Sends a document as JSON, and a Blob as it is. Warnings that the user has `seen` are not repeated. */
export async function send(method, target, params, content, seen = []) {
  const body = content instanceof Blob ? content : JSON.stringify(content);
  const response = await open(method, target, params, { body });
  for (const detail of warningsIn(response).filter((it) => !seen.includes(it))) {
    news.dispatchEvent(new CustomEvent("warning", { detail }));
  }
  const answer = await bodyOf(response);
  // Later, so that a page whose subject is now gone has closed.
  setTimeout(() => news.dispatchEvent(new Event("changed")));
  return answer;
}

/** The objects of a stream, in the batches that they arrive in. */
export async function* batches(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    const objects = lines.filter(Boolean).map((line) => JSON.parse(line));
    const failure = Object.keys(objects.at(-1) ?? {}).join() === "error" && objects.pop();
    if (objects.length) yield objects;
    if (failure) throw new Refusal(500, failure.error);
  }
}

async function bodyOf(response, reviver) {
  const text = await response.text().catch(() => Promise.reject(lost()));
  return response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text, reviver) : text;
}

async function refusalIn(response) {
  const body = await bodyOf(response);
  if (response.status === 401 && session.token) {
    dropToken("The server does not accept this token. It may have expired, or been revoked.");
    redraw();
  }
  return new Refusal(response.status, body.detail ?? String(body).trim(), body.problems);
}

function lost(signal) {
  // A request that the console itself gave up says nothing about the server.
  if (signal?.reason?.name !== "AbortError") setOnline(false);
  return new Unreachable();
}

function setOnline(online) {
  if (session.online === online) return;
  session.online = online;
  if (online) news.dispatchEvent(new Event("changed"));
  redraw();
}
