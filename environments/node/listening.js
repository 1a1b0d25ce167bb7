// An app that starts a server of its own is served through the runtime's instead.
"use strict";

const http = require("node:http");

const realListen = http.Server.prototype.listen;
const PATIENCE_MILLISECONDS = 30000;

// Holds back the first `listen` on a fixed port, which a second instance would find taken.
class OwnServer {
  server = null;
  #address = null;
  #onListen = () => {};

  constructor() {
    const held = this;
    http.Server.prototype.listen = function (...given) {
      const port = Number(given[0]?.port ?? given[0]);
      // `listen(process.env.PORT)` has no port here.
      if (!port && given[0] !== undefined) return realListen.apply(this, given);
      delete http.Server.prototype.listen;
      held.#hold(this, port || 0, given);
      return this;
    };
  }

  // For an app that listens only once it has, say, reached its database.
  wait() {
    return new Promise((resolve) => {
      if (this.server) return resolve();
      this.#onListen = resolve;
      setTimeout(resolve, PATIENCE_MILLISECONDS).unref();
    });
  }

  cancel() {
    delete http.Server.prototype.listen;
  }

  // The entry point is a plain function, so a server that it started is its own business.
  release() {
    this.cancel();
    if (!this.server) return;
    delete this.server.address;
    this.server.listen(...this.#address);
    this.server = null;
  }

  #hold(server, port, given) {
    this.server = server;
    this.#address = given.filter((each) => typeof each !== "function");
    server.address = () => ({ address: "127.0.0.1", family: "IPv4", port });
    if (typeof given.at(-1) === "function") server.once("listening", given.at(-1));
    process.nextTick(() => (server.emit("listening"), this.#onListen()));
  }
}

module.exports = { OwnServer };
