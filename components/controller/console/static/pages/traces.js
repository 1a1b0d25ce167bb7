// The latest calls, each a way into its trace.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { clock, duration, moment, some } from "../core/format.js";
import { go, href, param } from "../core/routing.js";
import { scope } from "../core/session.js";
import { LIVE } from "../core/view.js";
import { causeIn } from "../model/problems.js";
import { functionLink } from "../model/resources.js";
import {
  badge,
  card,
  choices,
  empty,
  heading,
  link,
  loaded,
  named,
  statusBadge,
} from "../widgets/basics.js";
import { icon } from "../widgets/icons.js";
import { table } from "../widgets/table.js";
import { linkedSelection, selectionNotice } from "./dead-letters.js";

export function tracesPage(view) {
  const selection = linkedSelection();
  const calls = view.poll(
    () =>
      get("v2/invocations", {
        ...scope(),
        ...selection,
        failed: param("show") === "failed",
        limit: 50,
      }),
    LIVE,
  );
  const find = (event) => {
    event.preventDefault();
    go(href("traces", event.target.elements.wanted.value.trim()));
  };
  const label = "An id, or such as orders #12";
  const none = () =>
    param("show")
      ? empty("trace", "No failed calls", "Every failure is recorded, and would be here.")
      : empty(
          "trace",
          "No calls yet",
          "Call a function or publish an event. Each leaves a trace of all that it caused.",
        );
  return () => [
    heading("Traces", {
      about: "What happened to an event, across functions.",
      actions: h(
        "form",
        { onsubmit: find },
        h(
          "label.filter",
          icon("search"),
          h("input", { name: "wanted", placeholder: label, "aria-label": label, required: true }),
        ),
      ),
    }),
    selectionNotice(selection, href("traces")),
    card(
      "Latest calls",
      loaded([calls], (rows) => (rows.length ? callTable(rows) : none())),
      choices("show", { "": "All", failed: "Failed" }, calls.refresh),
    ),
  ];
}

export function origin({ kind, trigger, topic, sequence, method, path, event_id, serves }) {
  const ofRun =
    kind === "run"
      ? `run ${event_id}`
      : serves?.length > 0
        ? `for ${some(serves, 3)}`
        : kind === "workflow" && "the run's code";
  if (ofRun) return h("span.source.workflow", icon("workflow"), h("code", ofRun));
  const shape = kind === "async" ? "http" : kind;
  const unrouted = kind === "async" ? "async call" : "direct call";
  const request = shape === "http" && (trigger && path ? `${method} ${path}` : unrouted);
  // A redriven event has no place in its topic.
  const text = topic && sequence ? `${topic} #${sequence}` : topic || request || trigger;
  return h("span.source", { class: shape }, icon(shape), h("code", text));
}

export function callTable(calls, showsFunction = true) {
  const address = (it) => ({ namespace: it.namespace, name: it.function });
  const columns = [
    {
      title: "Time",
      cell: (it) => h("a", { href: href("traces", it.id), title: moment(it.time) }, clock(it.time)),
    },
    showsFunction && {
      title: "Function",
      style: "names",
      cell: (it) => named(address(it), functionLink(address(it))),
    },
    { title: "From", style: "minor names", cell: origin },
    {
      title: "Status",
      cell: (it) => (it.verdict ? verdictBadge(it.verdict) : statusBadge(it.status)),
    },
    { title: "Notes", style: "minor wide muted", cell: notes },
    { title: "Took", style: "number minor", cell: (it) => !it.verdict && duration(it.duration) },
    { title: "", style: "end", cell: (it) => link(href("traces", it.id), "Trace") },
  ];
  return table(
    columns.filter(Boolean),
    calls,
    (it) => `${it.id} ${it.time} ${it.attempt} ${it.verdict}`,
  );
}

function verdictBadge(verdict) {
  return badge(verdict === "Superseded" ? { text: verdict } : { tone: "bad", text: "Given up" });
}

function notes({ verdict, attempt, cold_start, message }) {
  const all = [
    !verdict && attempt > 1 && `attempt ${attempt}`,
    cold_start > 0 && `cold start ${duration(cold_start)}`,
    causeIn(message),
  ];
  return all.filter(Boolean).join(" · ");
}
