// A body and its headers, always as text.

import { h } from "../core/dom.js";
import { bytes, shortened } from "../core/format.js";
import { highlight } from "./highlight.js";

const LONGEST = 100_000;
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:"]+/g;

export function preview({ data, data_base64 }) {
  if (data_base64)
    return `${bytes(Math.floor((data_base64.replace(/=+$/, "").length * 3) / 4))} of binary data`;
  return shortened(data ?? "", 200) || "(empty)";
}

export function payload(content) {
  const { data, data_base64 } = content;
  if (data_base64)
    return h(
      "pre.payload",
      h("span.muted", `${preview(content)}, in Base64:\n`),
      shortened(data_base64, LONGEST),
    );
  if (!data) return h("pre.payload.muted", "(empty)");
  return h(
    "pre.payload",
    { tabindex: 0 },
    isJson(data) ? highlight(indented(data), ".json") : shortened(data, LONGEST),
  );
}

/** A value that came as part of a JSON answer. */
export function jsonPayload(value) {
  return payload({ data: JSON.stringify(value ?? null) });
}

export function headerList(pairs) {
  return (
    pairs.length > 0 &&
    h(
      "pre.payload",
      pairs.map(([name, value]) => [h("span.muted", `${name}: `), `${value}\n`]),
    )
  );
}

/** `Name: value` on each line. */
export function parseHeaders(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  return lines.map((line) =>
    /^([^:]*):?(.*)$/s
      .exec(line)
      .slice(1)
      .map((part) => part.trim()),
  );
}

export function withContentType(headers, body) {
  if (!body || headers.some(([name]) => name.toLowerCase() === "content-type")) return headers;
  return [
    ...headers,
    ["Content-Type", isJson(body) ? "application/json" : "text/plain; charset=utf-8"],
  ];
}

function isJson(text) {
  try {
    return text.length <= LONGEST && typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

/** The line of the field that a schema's `problem` starts with, or else of the nearest around it. */
export function lineOfField(json, problem) {
  // For each open object its key, and for each open list its index.
  const path = [];
  const spelled = (step) =>
    typeof step === "number"
      ? `[${step}]`
      : /^[-\p{L}\p{N}_]+$/u.test(step)
        ? `.${step}`
        : `['${step}']`;
  let [found, previous] = [null, ""];
  for (const { 0: token, index } of json.matchAll(JSON_TOKEN)) {
    const inList = typeof path.at(-1) === "number";
    if (token === "}" || token === "]") path.pop();
    else if (token === ",") path.push(inList ? path.pop() + 1 : path.pop());
    else if (path.length && !inList && "{,".includes(previous))
      path.splice(-1, 1, JSON.parse(token));
    else if (token !== ":") {
      const field = path.map(spelled).join("").replace(/^\./, "");
      if (field && problem.startsWith(field) && /^[.[: ]/.test(problem.slice(field.length)))
        found = index;
      if (token === "{" || token === "[") path.push(token === "[" ? 0 : "");
    }
    previous = token;
  }
  return found === null ? null : json.slice(0, found).split("\n").length;
}

/** Token by token, because parsing would round a large number and drop a repeated key. */
function indented(json) {
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.min(depth, 20))}`;
  const spaced = (token) => {
    if (token === "{" || token === "[") return (depth++, token + newline());
    if (token === "}" || token === "]") return (depth--, newline() + token);
    return token === "," ? token + newline() : token === ":" ? ": " : token;
  };
  return json.match(JSON_TOKEN).map(spaced).join("");
}
