// Numbers, sizes and times as people read them.

export const NONE = "–";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const brief = new Intl.NumberFormat("en", { notation: "compact" });
const whole = new Intl.NumberFormat("en");
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const timeOfDay = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });
const dateAndTime = new Intl.DateTimeFormat([], {
  dateStyle: "medium",
  timeStyle: "long",
  hourCycle: "h23",
});

export function count(number) {
  return (number < 10_000 ? whole : compact).format(number ?? 0);
}

export function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function roughly(number) {
  return brief.format(number);
}

function short(number) {
  return number < 10 ? rough.format(number) : compact.format(Math.round(number));
}

export function rate(perSecond) {
  return `${short(perSecond ?? 0)}/s`;
}

export function percent(part, total) {
  return total ? `${short((100 * part) / total)}%` : NONE;
}

function unitFor(seconds) {
  const units = { d: 86_400, h: 3600, min: 60 };
  const unit = Object.keys(units).find((name) => seconds >= units[name]);
  return unit ? [units[unit], unit] : [1, "s"];
}

export function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds < 0.9995) return `${short(seconds * 1000)} ms`;
  const [size, unit] = unitFor(seconds);
  return `${short(seconds / size)} ${unit}`;
}

export function bytes(size) {
  const power = Math.min(Math.floor(Math.log2(size || 1) / 10), 4);
  const number = size / 1024 ** power;
  // Up to 1,023 of a unit, which `short` would write as 1.02K.
  const shown = number < 10 ? short(number) : count(Math.round(number));
  return `${shown} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** The API has both Unix seconds and RFC 3339. */
export function dateOf(time) {
  return new Date(typeof time === "number" ? time * 1000 : time);
}

export function clock(time) {
  return timeOfDay.format(dateOf(time));
}

export function moment(time) {
  return dateAndTime.format(dateOf(time));
}

/** An RFC 3339 time as the clocks of its own zone show it. */
export function momentIn(time, zone) {
  const [, local, offset] = /^(.*?)(Z|[-+][\d:]+)$/.exec(time);
  const options = { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23", timeZone: "UTC" };
  const shown = new Date(`${local}Z`).toLocaleString([], options);
  return `${shown} ${zone || `UTC${offset.replace("Z", "")}`}`;
}

export function some(names, most = 5) {
  const rest = names.length - most;
  return names.slice(0, most).join(", ") + (rest > 0 ? ` and ${count(rest)} more` : "");
}

export function ago(time) {
  const seconds = (Date.now() - dateOf(time)) / 1000;
  const [size, unit] = unitFor(seconds);
  return seconds < 2 ? "just now" : `${Math.floor(seconds / size)} ${unit} ago`;
}

/** Such as "in 3 d", for a time that should still be to come. */
export function due(time) {
  const seconds = (dateOf(time) - Date.now()) / 1000;
  if (seconds < 1) return seconds > -2 ? "now" : ago(time);
  return `in ${duration(Math.round(seconds))}`;
}

export function shortened(text, length) {
  return text.length > length ? `${text.slice(0, length - 1)}…` : text;
}
