// Jumps to anything by its name.

import { get } from "../core/api.js";
import { h, redraw } from "../core/dom.js";
import { go, href } from "../core/routing.js";
import { scope, session } from "../core/session.js";
import {
  CONFIGMAP,
  ENVIRONMENT,
  FUNCTION,
  SECRET,
  WORKFLOW,
  appLink,
  functionLink,
  keyspaceLink,
  labelOf,
} from "../model/resources.js";
import { workflowLink } from "../model/runs.js";
import { readTriggers } from "../model/triggers.js";
import { remark } from "../widgets/basics.js";
import { closeDialog, showDialog } from "../widgets/dialog.js";
import { icon } from "../widgets/icons.js";

const MOST = 9;
// These have no page of their own, only a row in a list.
const LISTED = [ENVIRONMENT, SECRET, CONFIGMAP];

/** A place is `{label, note, shape, link}`. */
export function openSearch(sections) {
  let places = sections;
  let text = "";
  let chosen = 0;
  const found = () => {
    const wanted = text.trim().toLowerCase();
    const rank = ({ label }) =>
      label.toLowerCase() === wanted ? 0 : label.toLowerCase().startsWith(wanted) ? 1 : 2;
    const matching = places.filter(({ label, note }) =>
      `${label} ${note}`.toLowerCase().includes(wanted),
    );
    return matching.sort((one, other) => rank(one) - rank(other)).slice(0, MOST);
  };
  const onkeydown = (event) => {
    const shown = found();
    const step = { ArrowDown: 1, ArrowUp: shown.length - 1 }[event.key];
    if (!shown.length || (step === undefined && event.key !== "Enter")) return;
    event.preventDefault();
    if (step === undefined) go(shown[chosen].link);
    else chosen = (chosen + step) % shown.length;
  };
  const oninput = ({ target }) => ([text, chosen] = [target.value, 0]);
  const result = ({ label, note, shape, link }, index) =>
    h(
      "a",
      {
        id: `found-${index}`,
        href: link,
        role: "option",
        "aria-selected": String(index === chosen),
        onclick: closeDialog,
      },
      icon(shape),
      h("span", label),
      h("span.muted", note),
    );
  const box = {
    role: "combobox",
    "aria-label": "Name",
    "aria-expanded": "true",
    "aria-controls": "found",
    placeholder: "An app, function, trigger, topic or workflow",
    onkeydown,
    oninput,
  };
  const content = () => {
    const shown = found();
    return h(
      ".body.stack",
      h("input", { ...box, "aria-activedescendant": `found-${chosen}` }),
      shown.length
        ? h(".found", { id: "found", role: "listbox" }, shown.map(result))
        : remark("Nothing has that name."),
    );
  };
  showDialog("Go to", content, "small high");
  readPlaces().then((read) => {
    places = [...sections, ...read];
    redraw();
  });
}

/** A token may be allowed only some of these. */
async function readPlaces() {
  const results = await Promise.allSettled([
    get(FUNCTION.collection, scope()),
    readTriggers(session.namespace),
    get("v2/topics"),
    get("v2/apps", scope()),
    get(WORKFLOW.collection, scope()),
    get("v2/keyspaces", scope()),
    ...LISTED.map((type) => get(type.collection, scope())),
  ]);
  const [functions, triggers, topics, apps, workflows, keyspaces, ...listed] = results.map(
    (it) => it.value ?? [],
  );
  const place = (note, shape, linkTo) => (it) => {
    const address = it.metadata ?? it;
    return { label: labelOf(address), note, shape, link: linkTo(address) };
  };
  return [
    ...apps.map(place("app", "app", appLink)),
    ...functions.map(place("function", "function", functionLink)),
    ...workflows.map(place("workflow", "workflow", workflowLink)),
    ...keyspaces.map(place("keyspace", "state", keyspaceLink)),
    ...topics.map(({ name }) => ({
      label: name,
      note: "topic",
      shape: "topic",
      link: href("topics", name),
    })),
    ...triggers.map((it) => ({
      label: labelOf(it),
      note: `${it.type.noun} ${it.source}`,
      shape: "trigger",
      link: it.link,
    })),
    ...LISTED.flatMap(({ noun }, index) =>
      listed[index].map(({ metadata }) => ({
        label: labelOf(metadata),
        note: noun,
        shape: noun,
        link: href(`${noun}s`, { q: metadata.name }),
      })),
    ),
  ];
}
