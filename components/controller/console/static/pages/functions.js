// The list of functions.

import { duration, percent, rate } from "../core/format.js";
import { href } from "../core/routing.js";
import { scope, session } from "../core/session.js";
import { createFunction } from "../forms/function.js";
import { backlogOf, watchLoads } from "../model/loads.js";
import { SEVERITY, stateOf } from "../model/problems.js";
import { FUNCTION, functionLink, keyOf } from "../model/resources.js";
import {
  badge,
  card,
  figure,
  filterBox,
  filterTest,
  heading,
  loaded,
  named,
  writeButton,
} from "../widgets/basics.js";
import { table } from "../widgets/table.js";
import { welcome } from "./map.js";

export function functionTable(functions, loads) {
  const load = (it) => loads.ofFunction(it.metadata);
  const state = (it) => stateOf(it, load(it));
  const columns = [
    {
      title: "Name",
      style: "names",
      cell: (it) => named(it.metadata, functionLink(it.metadata)),
      order: (it) => keyOf(it.metadata),
    },
    statusColumn(state),
    {
      title: "Environment",
      style: "minor names",
      cell: (it) => it.spec.environment?.name || "container",
    },
    ...loadColumns(load),
    {
      title: "Median",
      style: "number minor",
      cell: (it) => figure(load(it).p50, { format: duration }),
      order: (it) => load(it).p50,
    },
    {
      title: "Instances",
      style: "number minor",
      cell: (it) => figure(load(it).instances),
      order: (it) => load(it).instances,
    },
    deadLetterColumn(load, ({ metadata }) => ({
      namespace: metadata.namespace,
      function: metadata.name,
    })),
  ];
  return table(columns, troubledFirst(functions, state), (it) => keyOf(it.metadata));
}

export function functionsPage(view) {
  const functions = view.watch(FUNCTION.collection, scope());
  const loads = watchLoads(view, session.namespace);
  const list = (all) => {
    const passes = filterTest();
    const rows = all.filter((it) => passes(keyOf(it.metadata), it.spec.environment?.name));
    return all.length
      ? card("All functions", functionTable(rows, loads), filterBox("Filter functions"))
      : card("", welcome());
  };
  return () => [
    heading("Functions", {
      actions: writeButton("New function", createFunction, { shape: "plus", tone: "primary" }),
    }),
    loaded([functions], list),
  ];
}

export function statusColumn(state) {
  return {
    title: "Status",
    cell: (it) => badge(state(it)),
    order: (it) => -SEVERITY[state(it).tone],
  };
}

export function troubledFirst(rows, state) {
  const groups = Map.groupBy(rows, (it) => state(it).tone);
  return Object.keys(SEVERITY).flatMap((tone) => groups.get(tone) ?? []);
}

export function loadColumns(load) {
  const failing = (it) =>
    figure(load(it).last_minute_errors, {
      format: (part) => percent(part, load(it).last_minute_calls),
      tone: "bad",
    });
  return [
    {
      title: "Calls",
      style: "number",
      cell: (it) => figure(load(it).rate, { format: rate }),
      order: (it) => load(it).rate,
    },
    {
      title: "Failing",
      style: "number minor",
      cell: failing,
      order: (it) => load(it).last_minute_errors,
    },
    {
      title: "Backlog",
      style: "number minor",
      cell: (it) => figure(backlogOf(load(it)), { tone: "warn" }),
      order: (it) => backlogOf(load(it)),
    },
  ];
}

export function deadLetterColumn(load, selection) {
  const cell = (it) =>
    figure(load(it).dead_letters, { tone: "bad", target: href("deadletters", selection(it)) });
  return { title: "Dead", style: "number minor", cell, order: (it) => load(it).dead_letters };
}
