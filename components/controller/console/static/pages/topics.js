// The list of topics.

import { bytes, duration } from "../core/format.js";
import { href } from "../core/routing.js";
import { isLimited, session } from "../core/session.js";
import { LIVE } from "../core/view.js";
import { createTopic } from "../forms/topic.js";
import { labelOf } from "../model/resources.js";
import { triggerLink } from "../model/triggers.js";
import {
  card,
  empty,
  figure,
  filterBox,
  filterTest,
  heading,
  link,
  listed,
  loaded,
  named,
  writeButton,
} from "../widgets/basics.js";
import { table } from "../widgets/table.js";

const MOST_READERS = 5;
export const TOPIC_COLUMNS = [
  {
    title: "Name",
    style: "names",
    cell: ({ name }) => named({ name }, href("topics", name)),
    order: (it) => it.name,
  },
  { title: "Read by", style: "minor names", cell: readers },
  { title: "Events", style: "number", cell: (it) => figure(it.events), order: (it) => it.events },
  {
    title: "Size",
    style: "number",
    cell: (it) => figure(it.bytes, { format: bytes }),
    order: (it) => it.bytes,
  },
  {
    title: "Kept for",
    style: "number minor",
    cell: (it) => figure(it.settings.retention, { format: duration }),
  },
];

export function topicsPage(view) {
  const topics = view.watch("v2/topics", {}, LIVE);
  // A token for one namespace reaches no topic, unless it names some.
  const create = (label, shape) =>
    (!isLimited() || session.grant.topics?.length > 0) &&
    writeButton(label, createTopic, { shape, tone: "primary" });
  const list = (all) => {
    const passes = filterTest();
    if (all.length)
      return card(
        "All topics",
        table(
          TOPIC_COLUMNS,
          all.filter((it) => passes(it.name)),
          (it) => it.name,
        ),
        filterBox("Filter topics"),
      );
    return card(
      "",
      empty(
        "topic",
        "No topics yet",
        "A topic keeps events until functions have dealt with them. Publishing to one creates it.",
        {
          action: create("Create a topic"),
          command: "fissile topic publish words.in --data hello",
        },
      ),
    );
  };
  return () => [
    heading("Topics", {
      actions: create("New topic", "plus"),
    }),
    loaded([topics], list),
  ];
}

export function readers({ triggers }) {
  const links = triggers.map((it) => link(triggerLink({ kind: "topic", ...it }), labelOf(it)));
  return listed(links, MOST_READERS);
}
