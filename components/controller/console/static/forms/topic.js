// The forms for a topic.

import { Refusal, path, send } from "../core/api.js";
import { bytes, plural } from "../core/format.js";
import { go, href } from "../core/routing.js";
import { ask, confirm } from "../widgets/dialog.js";
import { toast } from "../widgets/toasts.js";
import { Form } from "./fields.js";

const SETTINGS = [
  {
    label: "Keep events for",
    path: "retention",
    example: "7d",
    hint: "Such as 12h. Older events go once they are delivered.",
  },
  { label: "Size limit", path: "size", example: "1GiB" },
  { label: "Drop a repeated id within", path: "duplicate_window", example: "1h", more: true },
  { label: "Use CloudEvents' ids and keys", path: "cloudevents", type: "switch", more: true },
  { label: "Copies on a cluster", path: "replicas", type: "number", example: "1", more: true },
];

export function createTopic() {
  const form = new Form(
    [
      { label: "Name", path: "name", required: true, wide: true, example: "orders.placed" },
      ...SETTINGS,
    ],
    {},
  );
  const submit = async () => {
    const { name } = await send("POST", "v2/topics", {}, form.document);
    toast(`Created topic ${name}`);
    go(href("topics", name));
  };
  ask({ title: "New topic", verb: "Create", body: (error) => form.draw(error), submit });
}

export function editTopic({ name, settings }) {
  const shown = {
    ...settings,
    retention: exactly(settings.retention, { d: 86_400, h: 3600, m: 60 }),
    duplicate_window: exactly(settings.duplicate_window, { h: 3600, m: 60 }),
    size: exactly(settings.size, { GiB: 2 ** 30, MiB: 2 ** 20, KiB: 1024 }),
  };
  const form = new Form(SETTINGS, shown);
  const submit = async () => {
    // Only what was changed here, so another person's change to the rest stands.
    const changed = SETTINGS.filter(
      ({ path }) => (form.document[path] ?? null) !== (form.original[path] ?? null),
    );
    if (!changed.length) return toast("Nothing was changed", "warn");
    const cleared = changed.find(
      ({ path, type }) => type !== "switch" && form.document[path] === undefined,
    );
    if (cleared) {
      const message = `"${cleared.label}" needs a value, such as ${cleared.example}.`;
      throw new Refusal(400, message, [{ path: [cleared.path] }]);
    }
    const changes = changed.map(({ path }) => [path, form.document[path] ?? false]);
    await send("PATCH", path`v2/topics/${name}`, {}, Object.fromEntries(changes));
    toast(`Saved topic ${name}`);
  };
  ask({ title: `Edit topic ${name}`, verb: "Save", body: (error) => form.draw(error), submit });
}

export function deleteTopic({ name, events, bytes: size }) {
  confirm(
    `Delete topic ${name}?`,
    events
      ? `This deletes its ${plural(events, "event")} (${bytes(size)}) for good.`
      : "It holds no events.",
    "Delete",
    async ({ force }) => {
      await send("DELETE", path`v2/topics/${name}`, { force });
      toast(`Deleted topic ${name}`);
      go(href("topics"));
    },
  );
}

function exactly(number, units) {
  const unit = Object.keys(units).find((name) => number && number % units[name] === 0);
  return unit ? `${number / units[unit]}${unit}` : number;
}
