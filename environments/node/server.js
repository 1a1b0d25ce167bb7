// Starts the Node.js runtime: `node server.js`.
"use strict";

const { randomBytes } = require("node:crypto");
const fs = require("node:fs");
const http = require("node:http");
const path = require("node:path");
const { Duplex } = require("node:stream");
const { Application } = require("./application");
const { failCurrentCall } = require("./calls");
const { markLines } = require("./output");

const LARGEST_HEAD = 256 << 10;

function serverFor(application) {
  // The router owns the time limits, and keeps its connections for as long as it likes.
  const options = { maxHeaderSize: LARGEST_HEAD, requestTimeout: 0, requireHostHeader: false };
  const classes = {
    IncomingMessage: function (...given) {
      return new application.Request(...given);
    },
    ServerResponse: function (...given) {
      return new application.Response(...given);
    },
  };
  const server = http.createServer({ ...options, ...classes }, application.respond);
  server.keepAliveTimeout = 0;
  server.on("upgrade", application.upgrade);
  return server;
}

// Loads and calls a sample, so that a cold start finds this code compiled and its imports done.
async function rehearse() {
  const server = serverFor(new Application(() => {}));
  const order = JSON.stringify({ filepath: path.join(__dirname, "sample.js") });
  for (const [target, body] of [["/v2/specialize", order], ["/?a=1", "{}"], ["/", ""]]) {
    await new Promise((answered) => {
      const write = (data, _, done) => (done(), data.includes("102 Processing") || answered());
      const wire = new Duplex({ read() {}, write });
      server.emit("connection", wire);
      wire.push(
        `POST ${target} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n` +
          `X-Fissile-Start-By: 0\r\nContent-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`,
      );
    });
  }
  await import("./sample.js");
}

function address() {
  const { RUNTIME_FD, RUNTIME_SOCKET, RUNTIME_HOST, RUNTIME_PORT } = process.env;
  if (RUNTIME_FD) return { fd: Number(RUNTIME_FD) };
  if (RUNTIME_SOCKET) {
    fs.rmSync(RUNTIME_SOCKET, { force: true });
    return { path: RUNTIME_SOCKET };
  }
  return { host: RUNTIME_HOST || "127.0.0.1", port: Number(RUNTIME_PORT || 8888) };
}

// In a pod, a function is taken only from whoever shares the volume and can read this key.
function shareKey() {
  if (!process.env.RUNTIME_KEY_FILE) return "";
  const key = randomBytes(16).toString("hex");
  fs.writeFileSync(process.env.RUNTIME_KEY_FILE, key);
  return key;
}

async function main() {
  for (const output of [process.stdout, process.stderr]) {
    // Or a killed instance would lose its last lines.
    output._handle?.setBlocking?.(true);
    markLines(output);
  }
  await rehearse();
  const application = new Application(() => process.exit(0), shareKey());
  serverFor(application).listen({ ...address(), backlog: 1024 }, () => {
    process.on("uncaughtException", failCurrentCall);
    process.on("unhandledRejection", failCurrentCall);
  });
  process.on("SIGTERM", () => application.stop());
}

main();
