// Tells the type of an entry point: Fission's handler, or code written for another platform.
"use strict";

const http = require("node:http");

const TYPES = ["fission", "express", "fetch", "lambda", "functions-framework"];
const ADVICE = `set --entrypoint-type (package.entrypointType) to one of: ${TYPES.join(", ")}`;
const PARAMETERS = /^(?:async\s+)?(?:(\w+)\s*=>|[^(]*\(\s*(\w+)[^,)]*(?:,\s*(\w+))?)/;

const isExpress = (entry) => typeof entry?.handle === "function" && typeof entry.use === "function";

// Nothing, for a value that cannot be called in any way. Whatever Fission could call stays
// `fission`, unless its parameters' names and what it does with them both say otherwise.
function typeOf(entry) {
  if (isExpress(entry) || entry instanceof http.Server) return "express";
  if (typeof entry !== "function") return typeof entry?.fetch === "function" ? "fetch" : "";
  const text = Function.prototype.toString.call(entry);
  const [, lone, first = lone ?? "", second = ""] = PARAMETERS.exec(text) ?? [];
  const usesContext = new RegExp(`\\b${first}\\.(request|response)\\b`).test(text);
  const callsBack = second && new RegExp(`(?<![.\\w])${second}\\(`).test(text);
  if (!first || usesContext || callsBack) return "fission";
  if (/^_?req(uest)?$/.test(first) && /^res(ponse)?$/.test(second)) return "functions-framework";
  if (/^_?req(uest)?$/.test(first) && /\bResponse[(.]/.test(text)) return "fetch";
  if (/^_?(context|ctx)$/.test(second)) return "lambda";
  const isLambdas = /\b(statusCode|Records|batchItemFailures)\b/.test(text);
  return /^_?(event|evt)$/.test(first) && isLambdas ? "lambda" : "fission";
}

module.exports = { ADVICE, TYPES, isExpress, typeOf };
