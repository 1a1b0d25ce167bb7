// Sets and deletes the keys of a keyspace.

import { path, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes, plural, shortened, some } from "../core/format.js";
import { Caution, ask, confirm } from "../widgets/dialog.js";
import { toast } from "../widgets/toasts.js";
import { Form } from "./fields.js";

const MOVED_ON = 412;

/** Without `old`, the key is a new one. `done` gets its name. */
export function setKey({ namespace, name }, old, done) {
  const form = new Form(
    [
      { label: "Key", path: "key", type: "untrimmed", required: true, fixed: () => Boolean(old) },
      {
        label: "Expires after",
        path: "ttl",
        example: "90s, 12h or 7d",
        hint: `0 is never. With none, ${old ? "it stays as it is" : "the keyspace's default holds"}.`,
      },
      { label: "Value", path: "value", type: "code", filename: () => ".json" },
    ],
    // A textarea knows only LF.
    { key: old?.key, value: old?.data.replaceAll("\r\n", "\n") },
  );
  let overwrites = false;
  const submit = async ({ confirmed }) => {
    const { key, value = "", ttl = old && timeLeft(old) } = form.document;
    overwrites &&= confirmed;
    if (!confirmed && !isJson(value))
      throw new Caution(
        "This is not JSON, so the SDK's state.get cannot read it. Put text in double quotes.",
      );
    const version = overwrites ? undefined : (old?.version ?? 0);
    const body = new Blob([old?.data.includes("\r\n") ? value.replaceAll("\n", "\r\n") : value]);
    try {
      await send("PUT", path`v2/keyspaces/${name}/value`, { namespace, key, ttl, version }, body);
    } catch (error) {
      if (error.status !== MOVED_ON) throw error;
      overwrites = true;
      throw new Caution(
        `This key ${old ? "was changed while you edited it" : "exists already"}. Saving replaces that value.`,
      );
    }
    toast(`Saved ${shortened(key, 60)}`);
    done(key);
  };
  ask({
    title: old ? "Edit a key" : `New key in ${name}`,
    verb: "Save",
    body: (error) => form.draw(error),
    submit,
  });
}

function timeLeft({ expires }) {
  return expires ? Math.max(expires - Date.now() / 1000, 1) : 0;
}

function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

export function deleteKey({ namespace, name }, { key, size }, done) {
  const consequences = [h("code.verbatim", key), `Its value (${bytes(size)}) is deleted for good.`];
  confirm("Delete this key?", consequences, "Delete", async () => {
    await send("DELETE", path`v2/keyspaces/${name}/value`, { namespace, key });
    toast(`Deleted ${shortened(key, 60)}`);
    done();
  });
}

export function purgeKeyspace({ namespace, name, keys, size, functions }, done) {
  const consequences = [
    h(
      "strong",
      `This deletes its ${plural(keys, "key")} (${bytes(size)}) for good, whatever the filter.`,
    ),
    functions.length > 0 && `It is used by ${some(functions)}.`,
  ];
  confirm(`Purge keyspace ${name}?`, consequences, "Purge", async () => {
    await send("DELETE", path`v2/keyspaces/${name}`, { namespace });
    toast(`Purged ${name}`);
    done();
  });
}
