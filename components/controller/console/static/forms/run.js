// Starts, signals, cancels, redrives and deletes runs.

import { get, send } from "../core/api.js";
import { h } from "../core/dom.js";
import { go, href } from "../core/routing.js";
import { WORKFLOW, at, keyOf, labelOf } from "../model/resources.js";
import { RUN, runLink } from "../model/runs.js";
import { ask, confirm } from "../widgets/dialog.js";
import { toast } from "../widgets/toasts.js";
import { Form } from "./fields.js";

const json = (label) => ({
  label,
  path: "data",
  type: "code",
  filename: () => ".json",
  hint: "JSON. With none, it is null.",
});

// As typed, so that long numbers stay exact.
const valueIn = (form) => new Blob([form.document.data?.trim() ?? ""]);

/** `workflows` are addresses, of which `chosen` is offered first. */
export function startRun(workflows, chosen = workflows[0]) {
  const options = Object.fromEntries(workflows.map((it) => [keyOf(it), labelOf(it)]));
  const form = new Form(
    [
      { label: "Workflow", path: "workflow", options },
      { label: "Id", path: "id", hint: "Optional. Each id starts one run." },
      json("Input"),
    ],
    { workflow: keyOf(chosen) },
  );
  const submit = async () => {
    const workflow = workflows.find((it) => keyOf(it) === form.document.workflow);
    const [target, params] = at(WORKFLOW, workflow, "runs");
    const { id } = form.document;
    const { name, created } = await send("POST", target, { ...params, id }, valueIn(form));
    if (created) toast(`Started ${name}`);
    else toast("Nothing was started: this run has that id", "warn");
    go(runLink({ ...workflow, name }));
  };
  ask({ title: "Start a run", verb: "Start", body: (error) => form.draw(error), submit });
}

/** `awaited` are the signals that it waits for. */
export function signalRun(address, awaited) {
  const form = new Form(
    [
      { label: "Signal", path: "signal", required: true, suggest: () => awaited },
      { label: "Id", path: "id", hint: "Optional. Drops a repeat." },
      json("Data"),
    ],
    { signal: awaited[0] },
  );
  const submit = async () => {
    const [target, params] = at(RUN, address, "signal");
    const { signal, id } = form.document;
    await send("POST", target, { ...params, signal, id }, valueIn(form));
    if (awaited.includes(signal)) toast(`Sent ${signal}`);
    else toast(`Sent ${signal}. It is kept until a step waits for it`, "warn");
  };
  ask({ title: `Signal ${address.name}`, verb: "Send", body: (error) => form.draw(error), submit });
}

/** A dialog with a text and, for a run in code, one switch. */
function command(address, action, { title, verb, tone, text, option, done }) {
  const form = new Form(option ? [{ ...option, type: "switch", wide: true }] : [], {});
  const submit = async () => {
    const [target, params] = at(RUN, address, action);
    await send("POST", target, { ...params, ...form.document });
    toast(done);
  };
  const body = () => [h("p", text), option && form.draw()];
  ask({ title, verb, tone, style: "small", body, submit });
}

export function cancelRun(address, isCode) {
  command(address, "cancel", {
    title: `Cancel run ${address.name}?`,
    verb: "Cancel the run",
    tone: "danger",
    text: `It ${isCode ? "first undoes its steps" : "ends at once"}. A cancelled run cannot be redriven.`,
    option: isCode && { label: "End it at once, and undo nothing", path: "force" },
    done: `Asked ${address.name} to stop`,
  });
}

export function redriveRun(address, isCode) {
  command(address, "redrive", {
    title: `Redrive run ${address.name}?`,
    verb: "Redrive",
    text: `It goes on from the step that failed${isCode ? ", and repeats those that were undone" : ""}. Other finished steps keep their results.`,
    option: isCode && { label: "Move it to the code that is deployed now", path: "latest" },
    done: `Redrove ${address.name}`,
  });
}

export async function deleteRun(address) {
  const { status } = await get(...at(RUN, address));
  const consequences = [
    status.phase === "Running" && h("strong", "It has not ended. It stops, and undoes nothing."),
    "Its history is deleted for good.",
  ];
  confirm(`Delete run ${address.name}?`, consequences, "Delete", async () => {
    await send("DELETE", ...at(RUN, address));
    toast(`Deleted run ${address.name}`);
    go(href("runs"));
  });
}
