// Serves code that was written for another platform. Only such an entry point loads this file.
"use strict";

const http = require("node:http");
const { current, failCall, functionApp, sendText } = require("./calls");
const { isExpress } = require("./entrypoints");
const { Outcome } = require("./sdk/errors");

const ADAPTERS = { express, fetch, lambda, "functions-framework": framework };

// A listener for requests. Each adapter gives a function of the request, the response and `fail`.
function serveApp(type, entry, source) {
  const handle = ADAPTERS[type](entry, source);
  return (request, response) => {
    const fail = (error) => failCall(error, source, request, response);
    current.run({ request, fail }, async () => {
      try {
        await handle(request, response, fail);
      } catch (error) {
        fail(error);
      }
    });
  };
}

function express(entry, source) {
  const isServer = entry instanceof http.Server;
  const app = isServer ? entry.listeners("request").find(isExpress) : entry;
  if (!app) return (request, response) => entry.emit("request", request, response);
  if (!isExpress(app)) return framework(app, source);
  return (request, response, fail) => {
    mount(request);
    // In place of Express's last handler, which shows a stack to anyone.
    app(request, response, (error) => {
      const status = error ? (error.status ?? error.statusCode) : 404;
      if (response.headersSent && !error) return;
      const isRefusal = status >= 400 && status < 500 && !(error instanceof Outcome);
      if (response.headersSent || !isRefusal) return fail(error);
      sendText(response, status, `${error?.expose ? error.message : http.STATUS_CODES[status]}\n`);
    });
  };
}

// As if the app were mounted at the prefix that the router took off.
function mount(request) {
  const whole = request.headers["x-fission-full-url"] ?? request.url;
  const [path, own] = [whole, request.url].map((url) => url.split("?")[0]);
  request.originalUrl = whole;
  request.baseUrl = path.endsWith(own) ? path.slice(0, -own.length) : path;
}

// A plain `(request, response)` function, which Google's framework gives a parsed body.
function framework(handler) {
  const app = functionApp();
  app.serve((request, response) => {
    const { fail } = current.getStore();
    (async () => handler(request, response, fail))().catch(fail);
  }, true);
  return (request, response) => (mount(request), app(request, response));
}

function fetch(entry) {
  const answer = typeof entry === "function" ? entry : entry.fetch.bind(entry);
  const context = { waitUntil: (work) => Promise.resolve(work).catch(console.error) };
  const listener = require("@hono/node-server").getRequestListener(
    async (request, bindings) => {
      const result = await answer(request, { ...process.env, ...bindings }, context);
      if (!result?.headers) throw new TypeError("a fetch handler must return a Response");
      return result;
    },
    { errorHandler: (error) => void current.getStore().fail(error) },
  );
  return (request, response) => {
    const { host, "x-forwarded-proto": scheme } = request.headers;
    if (scheme === "https") request.url = `https://${host}${request.url}`;
    return listener(request, response);
  };
}

function lambda(handler, source) {
  return require("./lambda").adapt(handler, source.options.timeout ?? 60);
}

module.exports = { serveApp };
