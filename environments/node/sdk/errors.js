"use strict";

const { seconds } = require("./durations");

const LONGEST_RETRY = 7 * 86400;

// A request to Fissile failed. `status` is the refusal's HTTP status, if one came.
class SessionError extends Error {
  constructor(message, status, details = {}) {
    super(message);
    Object.assign(this, { name: new.target.name, status }, details);
  }
}

class PublishError extends SessionError {}
class StateError extends SessionError {}
class CallError extends SessionError {}
class CallCancelled extends CallError {}

// The runtime answers with its status, headers and message, and prints no stack.
class Outcome extends Error {
  constructor(message, status, headers) {
    super(message);
    Object.assign(this, { name: new.target.name, status, headers });
  }
}

class Reject extends Outcome {
  constructor(reason = "rejected") {
    super(String(reason), 422, { "X-Fissile-Reject": "1" });
  }
}

class RetryAfter extends Outcome {
  constructor(duration, reason) {
    const wait = seconds(duration, "RetryAfter");
    if (wait > LONGEST_RETRY) {
      throw new RangeError("RetryAfter waits at most 7d; for longer, submit with a delay");
    }
    super(reason ?? `try again in ${wait} s`, 503, {
      // HTTP counts whole seconds here.
      "Retry-After": String(Math.ceil(wait)),
      "X-Fissile-Retry-After": `${wait.toFixed(3)}s`,
    });
    this.seconds = wait;
  }
}

module.exports = {
  CallCancelled,
  CallError,
  Outcome,
  PublishError,
  Reject,
  RetryAfter,
  SessionError,
  StateError,
};
