// One function: its heading, and a tab for each side of it.

import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { href } from "../core/routing.js";
import { LIVE } from "../core/view.js";
import { deleteFunction, editFunction } from "../forms/function.js";
import { chooseTrigger } from "../forms/trigger.js";
import { watchLoads } from "../model/loads.js";
import { stateOf } from "../model/problems.js";
import { FUNCTION, WORKFLOW, at, condition, functionLink, labelOf } from "../model/resources.js";
import { workflowLink } from "../model/runs.js";
import { heading, loaded, notice, writeButton } from "../widgets/basics.js";
import { buildTab } from "./function/build.js";
import { codeTab, strandedCode } from "./function/code.js";
import { logsTab } from "./function/logs.js";
import { overviewTab } from "./function/overview.js";
import { releasesTab } from "./function/releases.js";

const TABS = new Map([
  ["", ["Overview", overviewTab]],
  ["code", ["Code", codeTab]],
  ["logs", ["Logs", logsTab]],
  ["build", ["Build", buildTab]],
  ["versions", ["Versions", releasesTab]],
]);

export function functionPage(view, namespace, name, tab = "") {
  const address = { namespace, name };
  const resource = view.watch(...at(FUNCTION, address), LIVE);
  const loads = watchLoads(view, namespace);
  const state = (it) => stateOf(it, loads.ofFunction(address));
  const current = TABS.has(tab) ? tab : "";
  const tabLink = ([key, [title]]) =>
    h("a", { href: functionLink(address, key), "aria-current": key === current && "page" }, title);
  let opened = null;
  // The calls and dead letters of a trigger that starts runs name its workflow as their function.
  let sought = false;
  const seekWorkflow = async () => {
    sought = true;
    const here = location.hash;
    const workflows = await get(WORKFLOW.collection, { namespace });
    const isGraph = workflows.some(
      ({ metadata, spec }) => metadata.name === name && !spec.function,
    );
    if (isGraph && location.hash === here) location.replace(workflowLink(address));
  };
  const content = (it) => {
    // A tab reads on its own from here on, and starts anew if the function moves to another package.
    const packageName = it.spec.package?.packageref?.name;
    if (!opened || opened.packageName !== packageName) {
      opened?.view.close();
      const part = view.part();
      opened = {
        packageName,
        view: part,
        draw: TABS.get(current)[1](
          part,
          address,
          packageName && { namespace, name: packageName },
          loads,
        ),
      };
    }
    const { tone, detail, isFailing } = state(it);
    const build = condition(it, "PackageReady");
    const buildFailed = build?.status === "False" && /Failed/.test(build.reason);
    return [
      h("nav.tabs", { "aria-label": "Function" }, [...TABS].map(tabLink)),
      buildFailed
        ? current !== "build" &&
          notice(
            "bad",
            h("span", "The last build failed."),
            h("a", { href: functionLink(address, "build") }, "See its output"),
          )
        : // Beside the editor, a test call shows its own failure.
          detail && !(isFailing && current === "code") && notice(tone, h("span.verbatim", detail)),
      opened.draw(it),
    ];
  };
  const draw = () => [
    heading(labelOf(address), {
      parent: ["Functions", href("functions")],
      state: resource.value && state(resource.value),
      actions: resource.value && [
        writeButton("Add trigger", () => chooseTrigger({ namespace, function: name }), {
          shape: "plus",
        }),
        writeButton("Settings", () => editFunction(address), { shape: "edit" }),
        writeButton("Delete", () => deleteFunction(address), { shape: "trash" }),
      ],
    }),
    loaded([resource], content),
    (resource.value || resource.error?.status === 404) &&
      strandedCode(address, resource.value?.spec.package?.packageref?.name),
  ];
  return () => {
    if (resource.error?.status === 404 && !opened && !sought) seekWorkflow();
    return draw();
  };
}
