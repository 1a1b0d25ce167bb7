// The server words its advice for the CLI and the API. Here it is put in the page's own terms.

// Commands that have no page: those about the installation itself.
const COMMAND = "`fissile (?!status|check|up|console|token)[^`]*`";

const REWORDINGS = [
  [/ has changed since it was read; .*/, " was changed by someone else while you edited it"],
  [
    /^(\w+) is used by at least one function, use -f to force delete: (.*)/,
    "$1 $2; delete those first",
  ],
  [
    /^(this would drop .*); wait until the backlog is empty.*/,
    "$1, which are then never delivered",
  ],
  [/ deploy again, or give --no-check to switch anyway/, " save again"],
  [/; update it, or choose another name/, "; choose another name"],
  [/, or give --(wait|detach)/, ""],
  [/; name one with --to/, ""],
  [/ with --(version|runtime)\b(, or a program with --runtime-command)?/, ""],
  [/; give it one with --function-alias, .*/, "; edit the trigger, and give it one"],
  [/; run `fissile route update .*/, "; edit the route, and give both a weight"],
  [/; end that with `fissile alias update .*/, "; edit the alias, and clear its share"],
  [/; to install them, give the code as a source, with --src.*/, ", so they are not installed"],
  [/`fissile mqt replay`/, "Replay"],
  [/ with `fissile topic update [^`]*`/, " in its settings"],
  [/; see `fissile pkg info[^`]*`/, "; its output is on the function's Build tab"],
  [/ --metadata\b/g, " the broker setting"],
  [/ --secret\b/g, " secret"],
  [/with `fissile workflow runs cancel --force`/, "with Cancel"],
  [/; give one --state-keyspace, and then write/, ", so its keys can only be read and deleted"],
  [/message queue trigger/g, "topic trigger"],
  [/exactly one of since and from_sequence/, "either a time or a sequence"],
  [/^see `fissile top`$/, ""],
  [new RegExp(`,? or see ${COMMAND}`, "g"), ""],
  [new RegExp(`; [^;\\n]*${COMMAND}[^;\\n]*`, "g"), ""],
];

export function reworded(message) {
  return REWORDINGS.reduce((text, [pattern, words]) => text.replace(pattern, words), message ?? "");
}

export function sentence(text) {
  return `${text[0].toUpperCase()}${text.slice(1)}.`;
}
