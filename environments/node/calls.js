// Calls a handler with Express's request and response, and sends what it gives back.
"use strict";

const http = require("node:http");
const { Readable } = require("node:stream");
const express = require("express");
const { bodyReaders } = require("./bodies");
const { Outcome } = require("./sdk/errors");
const { current } = require("./sdk/session");

function failCurrentCall(error) {
  (current.getStore()?.fail ?? console.error)(error);
}

function sendText(response, status, text) {
  response.statusCode = status;
  response.setHeader("Content-Type", "text/plain; charset=utf-8");
  response.end(text);
}

// `serve` gives it what answers a request with a parsed body, once the function's variables are set.
function functionApp() {
  const app = express();
  app.disable("x-powered-by");
  // Express changes the prototype of each request and response, which slows all code that touches
  // them. Those that are made with these classes have it already.
  app.Request = class extends http.IncomingMessage {};
  app.Response = class extends http.ServerResponse {};
  app.request = Object.setPrototypeOf(app.Request.prototype, app.request);
  app.response = Object.setPrototypeOf(app.Response.prototype, app.response);
  app.serve = (answer, keepStream = false) => {
    app.use(bodyReaders(keepStream), answer, (refusal, _request, response, _next) => {
      sendText(response, refusal.status, refusal.text);
    });
  };
  return app;
}

function failCall(error, source, request, response) {
  const isOutcome = error instanceof Outcome;
  if (!isOutcome || response.headersSent) console.error(error);
  if (response.writableEnded) return;
  if (response.headersSent) return void response.destroy();
  for (const name of response.getHeaderNames()) response.removeHeader(name);
  if (isOutcome) {
    for (const header of Object.entries(error.headers)) response.setHeader(...header);
    return sendText(response, error.status, error.message);
  }
  const debug = request.headers["x-fissile-debug"] === "1";
  sendText(response, 500, debug ? source.describe(error) : "Internal server error");
}

function call(handler, source, request, response) {
  // A pipe sends no head until its first chunk.
  let piped = false;
  let responseTaken = false;
  response.once("pipe", () => (piped = true));
  const context = {
    request,
    get response() {
      responseTaken = true;
      return response;
    },
  };

  const fail = (error) => failCall(error, source, request, response);

  function reply(status, body, headers) {
    if (response.headersSent || piped) return;
    if (!status && body === undefined && responseTaken) return;
    try {
      response.status(Number(status) || (body === undefined ? 204 : 200));
      if (headers) response.set(headers);
      if (typeof body?.pipe === "function" || body?.[Symbol.asyncIterator]) {
        stream(body, response, fail);
      } else {
        response.send(body);
      }
    } catch (error) {
      fail(error);
    }
  }

  function replyWith(result) {
    if (result === undefined || result === null) return reply(204);
    if (Number(result.status) || result.body !== undefined || result.headers) {
      return reply(result.status, result.body, result.headers);
    }
    // An empty reply from a handler that holds the response says that it will answer by itself.
    const empty = result.constructor === Object && Object.values(result).every((value) => !value);
    reply(0, result === response || (empty && responseTaken) ? undefined : result);
  }

  current.run({ request, fail }, async () => {
    try {
      if (handler.length >= 2) await handler(context, reply);
      else replyWith(await handler(context));
    } catch (error) {
      fail(error);
    }
  });
}

function stream(body, response, fail) {
  const source = typeof body.pipe === "function" ? body : Readable.from(body);
  // Not a pipeline to the response, which could then not report a failure before the first chunk.
  source.on("error", fail).pipe(response);
  response.once("close", () => source.destroy?.());
}

module.exports = { call, current, failCall, failCurrentCall, functionApp, sendText };
