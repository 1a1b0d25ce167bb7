// A function's versions, the aliases that point at them, and the canaries that move its calls.

import { h } from "../../core/dom.js";
import { count, moment, plural } from "../../core/format.js";
import { LIVE } from "../../core/view.js";
import {
  createAlias,
  createCanary,
  editAlias,
  publishVersion,
  rollBack,
  wayBack,
} from "../../forms/release.js";
import { deleteResource } from "../../forms/resource.js";
import { ALIAS, CANARY, FUNCTION, at, health } from "../../model/resources.js";
import {
  badge,
  card,
  empty,
  loaded,
  meter,
  remark,
  when,
  writeButton,
} from "../../widgets/basics.js";
import { table } from "../../widgets/table.js";

const CANARY_STATES = {
  pending: { tone: "accent", text: "Under way" },
  succeeded: { tone: "good", text: "Promoted" },
  failed: { tone: "bad", text: "Rolled back" },
  aborted: { tone: "warn", text: "Aborted" },
};
const VERSION_COLUMNS = [
  { title: "Version", style: "names", cell: (it) => h("strong", it.name) },
  {
    title: "Aliases",
    cell: (it) =>
      h(
        ".row",
        it.aliases.map((text) => badge({ tone: "accent", text })),
      ),
  },
  { title: "Description", style: "wide minor", cell: (it) => it.description },
  {
    title: "Code",
    style: "minor",
    cell: (it) => h("code.muted", it.digest.replace("sha256:", "").slice(0, 12)),
  },
  { title: "Published", style: "end", cell: (it) => when(it.published) },
];

export function releasesTab(view, address) {
  const { namespace, name } = address;
  const versions = view.watch(...at(FUNCTION, address, "versions"));
  const aliases = view.watch(ALIAS.collection, { namespace }, LIVE);
  const canaries = view.watch(CANARY.collection, { namespace }, LIVE);
  const content = (published, allAliases, allCanaries) => {
    const names = published.map((it) => it.name).reverse();
    const own = allAliases.filter((it) => it.spec.functionName === name);
    const moving = allCanaries.filter(({ spec }) =>
      [spec.newfunction, spec.oldfunction].some((it) => it === name || names.includes(it)),
    );
    return [
      card(
        "Versions",
        published.length
          ? table(VERSION_COLUMNS, published.toReversed(), (it) => it.name)
          : empty(
              "version",
              "No versions yet",
              "A version freezes the code and settings as they are now, so you can go back to them.",
            ),
        writeButton("Publish a version", () => publishVersion(address), { tone: "primary" }),
      ),
      card(
        "Aliases",
        own.length
          ? table(aliasColumns(names), own, (it) => it.metadata.name)
          : remark(
              "An alias, such as prod, points at a version. Triggers that name it follow when it moves.",
            ),
        writeButton("New alias", () => createAlias(address, names), {
          shape: "plus",
          disabled: !names.length,
        }),
      ),
      card(
        "Canaries",
        moving.length
          ? moving.map(canary)
          : remark("A canary moves a trigger's calls to new code in steps, and back if they fail."),
        writeButton("New canary", () => createCanary(address, names), { shape: "plus" }),
      ),
    ];
  };
  return () => loaded([versions, aliases, canaries], content);
}

function aliasColumns(versions) {
  const target = ({ spec, status }) => {
    const primary = status?.resolvedVersion || spec.version || spec.packageDigest;
    return spec.weight == null
      ? primary
      : `${primary} ${spec.weight}%, ${spec.secondaryVersion} ${100 - spec.weight}%`;
  };
  const actions = (alias) => {
    const { metadata } = alias;
    const about = metadata.name;
    return h(
      ".row",
      writeButton("Roll back", () => rollBack(alias), {
        about,
        disabled: !wayBack(alias),
      }),
      writeButton("Edit", () => editAlias(metadata, versions), {
        about,
        shape: "edit",
        bare: true,
      }),
      writeButton(
        "Delete",
        () => deleteResource(ALIAS, metadata, "Calls through it fail from then on."),
        { about, shape: "trash", bare: true },
      ),
    );
  };
  return [
    { title: "Alias", style: "names", cell: (it) => h("strong", it.metadata.name) },
    { title: "Points at", style: "names", cell: target },
    { title: "Status", style: "minor", cell: (it) => badge(health(it)) },
    { title: "", style: "end", cell: actions },
  ];
}

function canary({ metadata, spec, status = {} }) {
  const state = CANARY_STATES[status.status ?? "pending"];
  const hasEnded = state !== CANARY_STATES.pending;
  const consequence = hasEnded
    ? "It has ended, so no calls move."
    : "The calls stay split as they are now.";
  const remove = () => deleteResource(CANARY, metadata, consequence);
  return h(
    ".canary.padded.stack",
    { key: metadata.name },
    h(
      ".row",
      h("strong", metadata.name),
      badge(state),
      h("span.muted", `on ${spec.trigger}`),
      h(".spacer"),
      writeButton("Delete", remove, { about: metadata.name, shape: "trash", bare: true }),
    ),
    hasEnded ? past(spec, status) : progress(spec, status),
  );
}

/** Where calls go now is the alias's or the trigger's to say. */
function past(spec, { message, steppedAt, conditions = [] }) {
  const times = [steppedAt, ...conditions.map((it) => it.lastTransitionTime)].filter(Boolean);
  const ended = times.length > 0 && ` Ended ${moment(Math.max(...times.map(Date.parse)) / 1000)}.`;
  return [
    h("p.sentence", message),
    h("p.muted", `From ${spec.oldfunction} to ${spec.newfunction}.`, ended),
  ];
}

function progress(spec, status) {
  const weight = status.weight ?? 0;
  return [
    meter(`Share of ${spec.newfunction}`, weight, 100),
    h(
      ".row",
      h("span", h("b", `${weight}% `), spec.newfunction),
      h(".spacer"),
      h("span", spec.oldfunction, h("b", ` ${100 - weight}%`)),
    ),
    status.message && h("p", status.message),
    h(
      "p.muted",
      `Moves ${spec.weightincrement}% every ${spec.duration}, and rolls back above ${spec.failurethreshold ?? 0}% of failures.`,
      status.calls > 0 &&
        ` Last step: ${plural(status.calls, "call")}, ${count(status.failures)} failed.`,
    ),
  ];
}
