// The runtime's own endpoints, and the switch from a generic instance to one function's.
"use strict";

const { createHash, timingSafeEqual } = require("node:crypto");
const http = require("node:http");
const path = require("node:path");
const { text } = require("node:stream/consumers");
const { call, functionApp, sendText } = require("./calls");
const { Source } = require("./loader");
const { Sockets } = require("./sockets");
const { announce, announceUpgrade } = require("./turns");

const NO_SOCKETS = "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";

const digest = (value) => createHash("sha256").update(JSON.stringify([value])).digest();

class Application {
  #app = functionApp();
  // The server's classes for requests and responses. An app of the user's own gets Node's.
  Request = http.IncomingMessage;
  Response = http.ServerResponse;
  #source = null;
  #sockets = null;
  // Holds the server that an app starts by itself, which gets its WebSockets.
  #own = null;
  #loading = false;
  #options = {};
  #running = 0;
  #waiting = [];
  #stopping = false;
  #onStopped;
  #key;

  // With a key, an order to load a function must hold it.
  constructor(onStopped, key = "") {
    this.#key = key;
    this.#onStopped = onStopped;
  }

  respond = (request, response) => {
    if (!this.#options.exclusive) {
      switch (`${request.method} ${request.url.split("?")[0]}`) {
        case "GET /healthz":
          return sendText(response, 200, "");
        case "POST /specialize":
          return this.#specialize(response, {
            filepath: path.join(process.env.USERFUNCVOL || "/userfunc", "user"),
          });
        case "POST /v2/specialize":
          return text(request)
            .then(JSON.parse)
            .catch(() => null)
            .then((order) => this.#specialize(response, order));
      }
    }
    if (!this.#source) return sendText(response, 500, "Generic container: no requests supported\n");
    // A call that was sent ahead joins the queue once those before it on its connection are done.
    if (response.socket) this.#enqueue(request, response);
    else response.once("socket", () => process.nextTick(() => this.#enqueue(request, response)));
  };

  upgrade = (request, socket, head) => {
    const server = this.#own?.server;
    if (this.#stopping || !this.#source) return void socket.destroy();
    announceUpgrade(request, socket);
    if (this.#sockets) return this.#sockets.accept(request, socket, head);
    if (!server?.emit("upgrade", request, socket, head)) socket.end(NO_SOCKETS);
  };

  // Finishes the running calls, and starts no other.
  stop() {
    this.#stopping = true;
    this.#advance();
  }

  #enqueue(request, response) {
    this.#waiting.push([request, response]);
    this.#advance();
  }

  #advance() {
    const limit = this.#options.requestsPerPod || Infinity;
    while (!this.#stopping && this.#running < limit && this.#waiting.length) {
      const [request, response] = this.#waiting.shift();
      if (request.socket.destroyed) continue;
      this.#running += 1;
      this.#stopping = Boolean(this.#options.onceOnly);
      response.once("close", this.#finish);
      announce(request, response, this.#app);
    }
    if (this.#stopping && !this.#running) {
      Promise.resolve(this.#sockets?.close()).then(this.#onStopped);
    }
  }

  #finish = () => {
    this.#running -= 1;
    this.#advance();
  };

  async #specialize(response, order) {
    if (this.#source || this.#loading) return sendText(response, 400, "Not a generic container\n");
    if (typeof order?.filepath !== "string") {
      return sendText(response, 400, 'the body must be a JSON object with a "filepath"\n');
    }
    const options = order.fissile ?? {};
    if (this.#key && !timingSafeEqual(digest(options.key), digest(this.#key))) {
      return sendText(response, 403, "only this pod's fetcher may load a function\n");
    }
    const source = new Source(order.filepath, options);
    this.#loading = true;
    try {
      Object.assign(process.env, options.variables);
      const { entry, type, own } = await source.load(order.functionName || "");
      if (type === "fission") {
        this.#app.serve((request, response) => call(entry, source, request, response));
        ({ Request: this.Request, Response: this.Response } = this.#app);
        this.#sockets = new Sockets(entry);
      } else {
        this.#app = require("./apps").serveApp(type, entry, source);
        this.#own = entry instanceof http.Server ? { server: entry } : own;
      }
    } catch (error) {
      console.error(error);
      return sendText(response, 500, source.describe(error));
    } finally {
      this.#loading = false;
    }
    this.#source = source;
    this.#options = options;
    sendText(response, 202, "");
  }
}

module.exports = { Application };
