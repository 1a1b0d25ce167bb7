// The list of environments.

import { h } from "../core/dom.js";
import { href } from "../core/routing.js";
import { scope } from "../core/session.js";
import { createEnvironment, deleteEnvironment, editEnvironment } from "../forms/environment.js";
import { ENVIRONMENT, FUNCTION, health, keyOf, labelOf } from "../model/resources.js";
import { LANGUAGES, languageOf } from "../model/starters.js";
import {
  badge,
  card,
  empty,
  figure,
  filterBox,
  filterTest,
  heading,
  loaded,
  writeButton,
} from "../widgets/basics.js";
import { table } from "../widgets/table.js";

export function environmentsPage(view) {
  const environments = view.watch(ENVIRONMENT.collection, scope());
  const functions = view.watch(FUNCTION.collection, scope());
  const users = ({ metadata: { namespace, name } }) => {
    const using = functions.value?.filter(
      (it) => it.metadata.namespace === namespace && it.spec.environment?.name === name,
    );
    return figure(using?.length, { target: href("functions", { q: `${namespace}/ ${name}` }) });
  };
  const actions = ({ metadata }) =>
    h(
      ".row",
      writeButton("Edit", () => editEnvironment(metadata), {
        about: metadata.name,
        shape: "edit",
        bare: true,
      }),
      writeButton("Delete", () => deleteEnvironment(metadata), {
        about: metadata.name,
        shape: "trash",
        bare: true,
      }),
    );
  const columns = [
    {
      title: "Name",
      style: "names",
      cell: (it) => h("strong", labelOf(it.metadata)),
      order: (it) => keyOf(it.metadata),
    },
    { title: "Status", cell: (it) => badge(health(it)) },
    {
      title: "Language",
      style: "minor",
      cell: (it) => LANGUAGES[languageOf(it)]?.title ?? "Its own",
    },
    { title: "Image", style: "minor wide", cell: (it) => h("code.muted", it.spec.runtime.image) },
    { title: "Warm", style: "number minor", cell: (it) => figure(it.spec.poolsize) },
    { title: "Functions", style: "number minor", cell: users },
    { title: "", style: "end", cell: actions },
  ];
  const list = (all) => {
    const passes = filterTest();
    const rows = all.filter((it) => passes(keyOf(it.metadata)));
    if (all.length)
      return card(
        "All environments",
        table(columns, rows, (it) => keyOf(it.metadata)),
        filterBox("Filter environments"),
      );
    return card(
      "",
      empty(
        "environment",
        "No environments yet",
        "An environment is the language that functions run in, with instances that wait warm.",
        { action: writeButton("Create an environment", createEnvironment, { tone: "primary" }) },
      ),
    );
  };
  return () => [
    heading("Environments", {
      actions: writeButton("New environment", createEnvironment, {
        shape: "plus",
        tone: "primary",
      }),
    }),
    loaded([environments], list),
  ];
}
