// The list of triggers, of every kind.

import { h } from "../core/dom.js";
import { param } from "../core/routing.js";
import { session } from "../core/session.js";
import { chooseTrigger } from "../forms/trigger.js";
import { watchLoads } from "../model/loads.js";
import { stateOf } from "../model/problems.js";
import { functionLink, keyOf } from "../model/resources.js";
import { workflowLink } from "../model/runs.js";
import { readTriggers, selectionOf } from "../model/triggers.js";
import {
  card,
  choices,
  empty,
  filterBox,
  filterTest,
  heading,
  link,
  loaded,
  named,
  writeButton,
} from "../widgets/basics.js";
import { icon } from "../widgets/icons.js";
import { table } from "../widgets/table.js";
import { deadLetterColumn, loadColumns, statusColumn, troubledFirst } from "./functions.js";

const KINDS = { "": "All", http: "Routes", topic: "Topics", timer: "Timers", watch: "Watches" };

export function triggerTable(triggers, loads) {
  const state = (it) => stateOf(it.resource, loads.ofTrigger(it));
  const columns = [
    { title: "Name", style: "names", cell: (it) => named(it, it.link), order: keyOf },
    {
      title: "Source",
      style: "minor names",
      cell: (it) =>
        h(
          "span.source",
          { class: it.kind, title: it.broker || it.type.title },
          icon(it.broker ? "broker" : it.kind),
          h("code", it.source),
        ),
      order: (it) => it.source,
    },
    {
      title: "Function",
      style: "minor names",
      cell: functionLinks,
      order: (it) => it.workflow || it.functions[0],
    },
    statusColumn(state),
    ...loadColumns(loads.ofTrigger),
    deadLetterColumn(loads.ofTrigger, selectionOf),
  ];
  return table(columns, troubledFirst(triggers, state), (it) => it.key);
}

export function triggersPage(view) {
  const triggers = view.poll(() => readTriggers(session.namespace));
  const loads = watchLoads(view, session.namespace);
  const list = (all) => {
    if (!all.length) {
      const action = writeButton("Create a trigger", () => chooseTrigger(), { tone: "primary" });
      return card(
        "",
        empty(
          "trigger",
          "No triggers yet",
          "A trigger calls a function for each request, event, tick or change.",
          { action },
        ),
      );
    }
    const passes = filterTest();
    const rows = all.filter(
      (it) =>
        ["", it.kind].includes(param("kind")) &&
        passes(keyOf(it), it.source, it.broker, it.workflow, ...it.functions),
    );
    return card("All triggers", triggerTable(rows, loads), [
      choices("kind", KINDS),
      filterBox("Filter triggers"),
    ]);
  };
  return () => [
    heading("Triggers", {
      actions: writeButton("New trigger", () => chooseTrigger(), {
        shape: "plus",
        tone: "primary",
      }),
    }),
    loaded([triggers], list),
  ];
}

export function functionLinks({ namespace, functions, workflow, resource }) {
  if (workflow)
    return [
      h("span.muted", "workflow "),
      link(workflowLink({ namespace, name: workflow }), workflow),
    ];
  const { alias, version, functionweights } = resource.spec.functionref;
  const detail = (name) =>
    alias || version
      ? `:${alias || version}`
      : functionweights?.[name] >= 0 && ` (${functionweights[name]})`;
  return functions.map((name, index) => [
    index > 0 && ", ",
    link(functionLink({ namespace, name }), name),
    h("span.muted", detail(name)),
  ]);
}
