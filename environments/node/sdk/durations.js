// Durations as users write them: seconds, or text such as "90s" or "3d".
"use strict";

const { inspect } = require("node:util");

const UNITS = { ns: 1e-9, us: 1e-6, ms: 1e-3, s: 1, m: 60, h: 3600, d: 86400 };
const PART = /(\d+(?:\.\d*)?|\.\d+)(ns|us|ms|s|m|h|d)/g;
const LONGEST_TEXT = 64;
// The server counts nanoseconds in 64 bits.
const LONGEST = 9.2e9;

function seconds(value, what) {
  let amount = typeof value === "number" ? value : NaN;
  const text = typeof value === "string" ? value.trim() : "";
  if (text === "0" || (text && text.length <= LONGEST_TEXT && !text.replace(PART, ""))) {
    amount = [...text.matchAll(PART)].reduce((sum, [, n, unit]) => sum + n * UNITS[unit], 0);
  }
  if (amount >= 0 && amount <= LONGEST) return amount;
  throw new RangeError(
    `${what} cannot be ${inspect(value).slice(0, LONGEST_TEXT)}; give seconds from 0 up, ` +
      'or text such as "90s", "1h30m" or "3d"',
  );
}

// As the server reads it. What is not given stays so.
function text(value, what) {
  return value === undefined || value === null ? undefined : `${seconds(value, what).toFixed(6)}s`;
}

module.exports = { seconds, text };
