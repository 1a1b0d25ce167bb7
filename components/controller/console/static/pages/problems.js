// The list of what is wrong, on the first page.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, plural } from "../core/format.js";
import { href, param, setParam } from "../core/routing.js";
import { failureOf } from "../model/problems.js";
import { badge, button, card, link } from "../widgets/basics.js";
import { icon } from "../widgets/icons.js";
import { readCallLog } from "./function/logs.js";

const FIRST = 5;
const MOST = 100;
// Each takes a request of its own.
const MOST_CAUSES = 10;
const ERROR_LINE = /^[\w.]*(Error|Exception|panic)\b/;

/** Returns what draws a list of problems, each with the last error that it met. */
export function problemList(view) {
  let asked = [];
  const causes = view.poll(async () => new Map(await Promise.all(asked.map(readCause))));
  const ids = (problems) => problems.map((it) => it.id).join();
  return (problems) => {
    const shown = problems.slice(0, param("problems") ? MOST : FIRST);
    const wanted = shown
      .filter((it) => (it.isPast && it.dead) || (it.isFailing && it.selection))
      .slice(0, MOST_CAUSES);
    if (ids(wanted) !== ids(asked)) causes.refresh();
    asked = wanted;
    if (!problems.length)
      return h(
        "p.all-well.good",
        { role: "status" },
        icon("check"),
        "Nothing fails, lags or is stuck.",
      );
    const hidden = problems.length - shown.length;
    return card(
      "Problems",
      h(
        "ul.problems",
        shown.map((it) => row(it, it.cause ?? causes.value?.get(it.id))),
      ),
      [
        hidden > 0 && h("span.muted", `${shown.length} of ${count(problems.length)}`),
        problems.length > FIRST &&
          button(
            param("problems") ? "Show fewer" : "Show more",
            () => setParam("problems", param("problems") ? "" : "all"),
            { tone: "quiet" },
          ),
      ],
    );
  };
}

async function readCause({ id, isPast, dead, selection }) {
  const [failure] = isPast
    ? await get("v2/deadletters", { ...dead.selection, limit: 1 })
    : await get("v2/invocations", { ...selection, failed: true, limit: 1 });
  if (!failure) return [id];
  return [
    id,
    (await errorInLog(failure)) || failureOf(failure) || `It answered ${failure.status}.`,
  ];
}

/** Of an exception, the router sees only the 500. */
async function errorInLog(failure) {
  const lines = await readCallLog({ time: failure.died, ...failure }, 50);
  return lines.findLast(({ text }) => ERROR_LINE.test(text))?.text;
}

/** The server puts commands between backticks. */
function prose(text = "") {
  return text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
}

function row(problem, cause) {
  const { id, shape, noun, label, detail, dead, selection, isFailing } = problem;
  return h(
    "li",
    { key: id },
    h("span", badge({ ...problem, detail: null })),
    h(
      "span.subject",
      { class: shape },
      icon(shape),
      h("span", h("span.muted", `${noun} `), h("a.name", { href: problem.link }, label)),
    ),
    h(
      "span.cause",
      { title: [detail, cause].filter(Boolean).join("\n") },
      h("span.sentence", prose(detail)),
      cause && h("code.bad", cause),
    ),
    h(
      "span.row",
      isFailing &&
        selection &&
        link(href("traces", { ...selection, show: "failed" }), "Failed calls"),
      problem.links?.map((it) => link(...it)),
      dead && link(href("deadletters", dead.selection), plural(dead.letters, "dead letter")),
    ),
  );
}
