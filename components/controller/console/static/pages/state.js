// The keyspaces, and the keys of one.

import { get, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes, count, moment } from "../core/format.js";
import { go, href, param, setParam } from "../core/routing.js";
import { scope } from "../core/session.js";
import { LIVE } from "../core/view.js";
import { deleteKey, purgeKeyspace, setKey } from "../forms/state.js";
import { functionLink, keyOf, keyspaceLink, labelOf } from "../model/resources.js";
import {
  card,
  empty,
  facts,
  figure,
  filterBox,
  filterTest,
  heading,
  link,
  listed,
  loaded,
  meter,
  named,
  remark,
  until,
  writeButton,
} from "../widgets/basics.js";
import { payload } from "../widgets/payload.js";
import { PAGE, pagerOf, table } from "../widgets/table.js";

const NEARLY_FULL = 0.9;

export const KEYSPACE_COLUMNS = [
  { title: "Keyspace", style: "names", cell: (it) => named(it, keyspaceLink(it)), order: keyOf },
  { title: "Used by", style: "minor names", cell: users },
  { title: "Keys", cell: quota, order: (it) => it.keys },
  {
    title: "Size",
    style: "number minor",
    cell: (it) => figure(it.size, { format: bytes }),
    order: (it) => it.size,
  },
];

function users({ namespace, functions }) {
  return functions.length
    ? listed(functions.map((name) => link(functionLink({ namespace, name }), name)))
    : h("span.muted", "No function");
}

function quota({ name, keys, max_keys: most }) {
  if (!most) return count(keys);
  const tone = keys >= most ? "bad" : keys >= most * NEARLY_FULL ? "warn" : "accent";
  return h(
    ".quota",
    h("span", count(keys), h("span.muted", ` of ${count(most)}`)),
    meter(`Keys in ${name}`, keys, most, tone),
  );
}

export function statePage(view) {
  const keyspaces = view.watch("v2/keyspaces", scope());
  const list = (all) => {
    if (!all.length)
      return card(
        "",
        empty(
          "state",
          "No state yet",
          "A function with state keeps values under keys, with no database. Every app has it.",
          { command: "fissile fn update --name counter --state" },
        ),
      );
    const passes = filterTest();
    const rows = all.filter((it) => passes(keyOf(it), ...it.functions));
    return card(
      "All keyspaces",
      table(KEYSPACE_COLUMNS, rows, keyOf),
      filterBox("Filter keyspaces"),
    );
  };
  return () => [
    heading("State", { about: "The values that functions keep, by keyspace." }),
    loaded([keyspaces], list),
  ];
}

export function keyspacePage(view, namespace, name) {
  const address = { namespace, name };
  const keyspaces = view.watch("v2/keyspaces", { namespace });
  const keys = view.pages(async (cursor) => {
    const wanted = { namespace, prefix: param("prefix"), limit: PAGE, cursor };
    const page = await get(path`v2/keyspaces/${name}/keys`, wanted);
    return { items: page.keys, next: page.cursor };
  });
  const entry = view.poll(
    async () =>
      param("key") && get(path`v2/keyspaces/${name}/value`, { namespace, key: param("key") }),
    LIVE,
  );
  const choose = (key) => {
    setParam("key", key);
    Object.assign(entry, { value: undefined, error: null }).refresh();
  };
  const keyLink = ({ key }) =>
    h(
      "a.name",
      {
        href: href("state", namespace, name, { key }),
        "aria-current": key === param("key") && "true",
        onclick: (event) => (event.preventDefault(), choose(key)),
      },
      h("code.verbatim", key),
    );
  const columns = [
    { title: "Key", style: "names", cell: keyLink },
    { title: "Size", style: "number", cell: (it) => bytes(it.size) },
    { title: "Expires", style: "end minor", cell: (it) => until(it.expires) },
  ];
  const list = ({ items }) => [
    items.length
      ? table(columns, items, (it) => it.key)
      : remark(param("prefix") ? "No key starts with that." : "It has no keys."),
    pagerOf(keys),
  ];
  const value = (isUsed) => {
    // An answer for the key that was chosen before may still come.
    const it = entry.value?.key === param("key") ? entry.value : undefined;
    return card(
      "Value",
      param("key")
        ? loaded([{ ...entry, value: it }], () => [
            facts([
              ["Key", h("code.verbatim", it.key)],
              ["Version", it.version],
              [
                "Expires",
                it.expires
                  ? [until(it.expires), h("span.muted", `, ${moment(it.expires)}`)]
                  : "Never",
              ],
            ]),
            h(".padded.under", payload(it)),
          ])
        : remark("Choose a key to see its value."),
      it && [
        isUsed &&
          !it.data_base64 &&
          writeButton("Edit", () => setKey(address, it, choose), { shape: "edit" }),
        writeButton("Delete", () => deleteKey(address, it, () => choose("")), { shape: "trash" }),
      ],
    );
  };
  return () => {
    const info = keyspaces.value?.find((it) => it.name === name);
    const isUsed = info?.functions.length > 0;
    const purged = () => (isUsed ? (keys.restart(), choose("")) : go(href("state")));
    const content = () => [
      info &&
        card(
          "",
          facts([
            ["Keys", quota(info)],
            ["Size", bytes(info.size)],
            ["Used by", users(info)],
          ]),
        ),
      h(
        ".columns.uneven",
        { class: param("key") && "detailed" },
        card(
          "Keys",
          loaded([keys], list),
          filterBox("Keys that start with", "prefix", keys.restart),
        ),
        value(isUsed),
      ),
    ];
    return [
      heading(labelOf(address), {
        parent: ["State", href("state")],
        actions: info && [
          writeButton("Purge", () => purgeKeyspace(info, purged), { shape: "trash" }),
          isUsed &&
            writeButton("New key", () => setKey(address, null, choose), {
              shape: "plus",
              tone: "primary",
            }),
        ],
      }),
      // Without one, the list of keys has the reason.
      loaded(info ? [] : [keyspaces, keys], content),
    ];
  };
}
