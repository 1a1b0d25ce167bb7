// Reads a request's body into `request.body`, and keeps its bytes in `request.rawBody`.
"use strict";

const { isUtf8 } = require("node:buffer");
const { Readable } = require("node:stream");
const bytes = require("bytes");
const express = require("express");

const FAMILY = /^\s*application\/(?:([^;\s]+\+json)|(?:[^;\s]+\+)?xml)\s*(;.*)?$/i;

// Events have their trigger's Content-Type unless they bring one, so it may be only a guess.
const isEvent = ({ headers }) =>
  headers["x-fission-invocation-id"] && !headers["x-fission-full-url"];

// Express middleware. With `keepStream`, a handler can still read the request itself.
function bodyReaders(keepStream) {
  const limit = process.env.BODY_PARSER_LIMIT || "1mb";
  const verify = (request, _response, raw) => (request.rawBody = raw);
  const parsers = [
    express.json({ limit, verify }),
    express.urlencoded({ limit, verify, extended: false }),
    express.raw({ limit, verify }),
    express.text({ limit, verify, type: "text/*" }),
  ];

  // Functions have always got these types as a stream of any size, so they are never refused.
  async function parseCopy(request, type) {
    const raw = await peek(request, bytes.parse(limit));
    if (!raw) return;
    const headers = { ...request.headers, "content-type": type };
    let copy;
    for (const parse of parsers) {
      copy = Object.assign(Readable.from([raw]), { headers });
      const failed = await new Promise((done) => parse(copy, null, done));
      if (failed) copy.body = asItIs(raw);
      if (copy.body !== undefined) break;
    }
    Object.assign(request, { body: copy.body, rawBody: copy.rawBody ?? raw });
  }

  function readCopy(request, _response, next) {
    const given = request.headers["content-type"];
    const family = given && FAMILY.exec(given);
    if (!family && !(keepStream && given)) return next();
    const plain = family && (family[1] ? "application/json" : "text/xml") + (family[2] ?? "");
    parseCopy(request, plain || given).then(next, next);
  }

  function refuse(error, request, _response, next) {
    if (error.type === "entity.parse.failed" && isEvent(request)) {
      request.body = asItIs(request.rawBody);
      return next();
    }
    const advice = error.status === 413 ? `; BODY_PARSER_LIMIT is ${limit}` : "";
    next({
      status: error.status || 400,
      text: `cannot read the body: ${error.message}${advice}\n`,
    });
  }

  return [readCopy, ...(keepStream ? [] : parsers), refuse];
}

const asItIs = (raw) => (isUtf8(raw) ? raw.toString() : raw);

// The whole body, which stays in the stream. Nothing if it is empty or over the limit.
function peek(request, limit) {
  const length = request.headers["content-length"];
  if (length ? length === "0" || Number(length) > limit : !request.headers["transfer-encoding"]) {
    return undefined;
  }
  return new Promise((resolve) => {
    const chunks = [];
    let size = 0;
    request.on("readable", function take() {
      while (request.readableLength) {
        chunks.push(request.read());
        size += chunks.at(-1).length;
      }
      if (!request.complete && size <= limit) return;
      request.off("readable", take);
      const raw = Buffer.concat(chunks);
      // Before the stream can end, which is on the next tick.
      if (size) request.unshift(raw);
      setImmediate(resolve, size && size <= limit ? raw : undefined);
    });
  });
}

module.exports = { bodyReaders };
