// Which page a link leads to.

import { href } from "../core/routing.js";
import { card, empty, heading, link } from "../widgets/basics.js";
import { appPage, appsPage } from "./apps.js";
import { configmapsPage, secretsPage } from "./configuration.js";
import { deadLetterPage, deadLettersPage } from "./dead-letters.js";
import { delayedPage } from "./delayed.js";
import { environmentsPage } from "./environments.js";
import { functionPage } from "./function.js";
import { functionsPage } from "./functions.js";
import { mapPage } from "./map.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";
import { keyspacePage, statePage } from "./state.js";
import { topicPage } from "./topic.js";
import { topicsPage } from "./topics.js";
import { tracePage } from "./trace.js";
import { tracesPage } from "./traces.js";
import { triggerPage } from "./trigger.js";
import { triggersPage } from "./triggers.js";

/** A page takes a view and the link's other parts, and returns the function that draws it. */
export const SECTIONS = [
  { key: "", label: "Map", shape: "map", list: mapPage },
  { key: "apps", label: "Apps", shape: "app", list: appsPage, one: appPage },
  {
    key: "functions",
    label: "Functions",
    shape: "function",
    list: functionsPage,
    one: functionPage,
  },
  { key: "triggers", label: "Triggers", shape: "trigger", list: triggersPage, one: triggerPage },
  { key: "topics", label: "Topics", shape: "topic", list: topicsPage, one: topicPage },
  { key: "runs", label: "Runs", shape: "workflow", list: runsPage, one: runPage },
  { key: "state", label: "State", shape: "state", list: statePage, one: keyspacePage },
  { key: "delayed", label: "Delayed", shape: "delayed", list: delayedPage },
  { key: "traces", label: "Traces", shape: "trace", list: tracesPage, one: tracePage },
  {
    key: "deadletters",
    label: "Dead letters",
    shape: "dead",
    list: deadLettersPage,
    one: deadLetterPage,
  },
  { key: "environments", label: "Environments", shape: "environment", list: environmentsPage },
  { key: "secrets", label: "Secrets", shape: "secret", list: secretsPage },
  { key: "configmaps", label: "Configmaps", shape: "configmap", list: configmapsPage },
].map((section) => ({ ...section, link: href(section.key), note: "page" }));

export function pageAt(view, [key = "", ...rest]) {
  const section = SECTIONS.find((it) => it.key === key);
  const page = rest.length ? section?.one : section?.list;
  const isWhole = page && rest.length >= page.length - 1;
  return { section, draw: (isWhole && page(view, ...rest)) || nowhere };
}

function nowhere() {
  return [
    heading("No such page"),
    card(
      "",
      empty("search", "This link leads nowhere", [
        "Start again from ",
        link(href(), "the map"),
        ".",
      ]),
    ),
  ];
}
