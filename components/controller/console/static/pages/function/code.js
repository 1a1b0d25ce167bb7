// Editing a function's code, beside a test call and its log.

import { h } from "../../core/dom.js";
import { some } from "../../core/format.js";
import { may } from "../../core/session.js";
import { Form } from "../../forms/fields.js";
import { strandedFrom, workspaceOf } from "../../model/workspace.js";
import {
  badge,
  button,
  card,
  empty,
  loaded,
  notice,
  remark,
  writeButton,
} from "../../widgets/basics.js";
import { ask, closeDialog, confirm } from "../../widgets/dialog.js";
import { editor, focusEditor } from "../../widgets/editor.js";
import { highlight } from "../../widgets/highlight.js";
import { toast } from "../../widgets/toasts.js";
import { followLog } from "./logs.js";
import { testCall } from "./test.js";

export function codeTab(view, address, packageAddress) {
  const code = packageAddress
    ? codeCard(view, packageAddress, address.name)
    : () =>
        card(
          "Code",
          empty("function", "It runs an image", "A container function's code is not kept here."),
        );
  const test = testCall(address);
  const log = followLog(view, address, 50);
  return () =>
    h(".columns.uneven.bench", code(), may("write") && test(), card("Log", log.draw("short")));
}

/** Code that was typed for a function which is gone, or which now runs another package. */
export function strandedCode(address, packageName) {
  const file = ([path, text]) =>
    h(
      ".stack.padded",
      h("code.muted", path),
      h("pre.payload", { tabindex: 0 }, highlight(text, path)),
    );
  return strandedFrom(address, packageName).map((workspace) =>
    card(
      "Your unsaved code",
      [
        notice("warn", "It can no longer be saved to this function. Copy what you need."),
        [...workspace.drafts].map(file),
      ],
      button("Discard", () => discard(workspace)),
    ),
  );
}

function discard(workspace, then) {
  const paths = [...new Set([...workspace.drafts.keys(), ...workspace.removed])];
  confirm("Discard your changes?", `Your changes to ${some(paths)} are lost.`, "Discard", () => {
    workspace.discard();
    then?.();
  });
}

function addFile(workspace) {
  const hint = "Dependencies in a new requirements.txt or package.json are installed.";
  const form = new Form(
    [{ label: "Path", path: "path", required: true, wide: true, example: "lib/words.py", hint }],
    {},
  );
  const submit = async () => {
    await workspace.add(form.document.path ?? "");
    closeDialog();
    // What is typed next is the file's text.
    focusEditor();
  };
  ask({
    title: "Add a file",
    verb: "Add",
    style: "small",
    body: (error) => form.draw(error),
    submit,
  });
}

function removeFile(workspace) {
  const { path, text } = workspace;
  const remove = () => workspace.remove(path);
  if (!workspace.isNew(path) || !text) return remove();
  confirm(`Remove ${path}?`, "It was never saved, so its text is lost.", "Remove", remove);
}

function codeCard(view, address, functionName) {
  const workspace = workspaceOf(address);
  const source = view.poll(() => workspace.refresh(functionName));
  const revert = () => discard(workspace, source.refresh);
  const save = async () => {
    if (workspace.isChanged && (await workspace.save()) && (await workspace.serves()))
      toast("Saved");
  };
  const onkeydown = (event) => {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    return save();
  };
  const picker = () => {
    const option = (path) => h("option", { value: path }, path, workspace.drafts.has(path) && " •");
    return h(
      "select",
      {
        "aria-label": "File",
        value: workspace.path,
        onchange: ({ target }) => workspace.open(target.value),
      },
      workspace.paths.map(option),
    );
  };
  const content = () => [
    workspace.functions.length > 1 &&
      notice(
        "warn",
        `A change here reaches every function of this package: ${some(workspace.functions)}.`,
      ),
    workspace.conflict && conflict(workspace, save, revert),
    workspace.refusal && notice("bad", h("span.verbatim.mono", workspace.refusal)),
    [...workspace.removed].map((path) =>
      notice(
        "warn",
        h("span", `Saving removes ${path}.`),
        button("Keep", () => workspace.add(path), { about: path }),
      ),
    ),
    workspace.text === null
      ? remark("This file is binary, or too large to edit here.")
      : editor({
          label: "Code",
          text: workspace.text,
          filename: workspace.path,
          change: (text) => workspace.edit(text),
          readonly: !may("write"),
          faultyLine: workspace.fault?.path === workspace.path && workspace.fault.line,
        }),
    may("write") && h("footer.hint.muted", "Ctrl-S saves. Escape, then Tab, leaves the editor."),
  ];
  return () =>
    h(
      ".workbench",
      { onkeydown },
      card(
        "Code",
        loaded([source], content),
        source.value && [
          workspace.isChanged && badge({ tone: "warn", text: "Not saved" }),
          workspace.paths.length > 1 ? picker() : h("code.muted", workspace.path),
          writeButton("Add a file", () => addFile(workspace), { shape: "plus", bare: true }),
          workspace.paths.length > 1 &&
            writeButton("Remove this file", () => removeFile(workspace), {
              shape: "trash",
              bare: true,
            }),
          workspace.isChanged && button("Discard", revert, { tone: "quiet" }),
          writeButton("Save", save, { tone: "primary", disabled: !workspace.isChanged }),
        ],
      ),
    );
}

function conflict(workspace, save, revert) {
  const overwrite = () => {
    workspace.acceptNewer();
    return save();
  };
  const theirs = ([path, text]) =>
    h(
      "details",
      { open: true },
      h("summary", `Their ${path}`),
      h("pre.payload", highlight(text ?? "(deleted)", path)),
    );
  return h(
    ".conflict",
    notice(
      "warn",
      h("span", "Someone else changed this code while you edited it. Yours is not saved."),
      button("Take theirs", revert),
      button("Replace theirs with mine", overwrite),
    ),
    [...workspace.conflict.texts].map(theirs),
  );
}
