// Turns functions, triggers and workflows into nodes and edges, and splits those into flows.

import { href } from "../core/routing.js";
import { functionId, workflowId } from "../model/problems.js";
import { functionLink, health, labelOf } from "../model/resources.js";
import { calleesOf, workflowLink } from "../model/runs.js";
import { isPattern, matches, placeOf } from "../model/triggers.js";

/**
 * A node is `{id, shape, label, link, edges}`, and may have a `function`, a `trigger` or a `note`.
 * An edge is `{from, to, role}`, and may have the `trigger` whose load it carries, and a `share` of it.
 */
export function buildGraph(functions, triggers, workflows = []) {
  const nodes = new Map();
  const node = (id, details) =>
    nodes.get(id) ?? nodes.set(id, { id, edges: [], ...details }).get(id);
  const join = (from, to, role, details) => {
    const edge = { from, to, role, ...details };
    from.edges.push(edge);
    if (to !== from) to.edges.push(edge);
  };
  const functionNode = (address, details) =>
    node(functionId(address), {
      shape: "function",
      label: labelOf(address),
      link: functionLink(address),
      function: address,
      ...details,
    });
  const workflowNode = (address) =>
    node(workflowId(address), {
      shape: "workflow",
      label: labelOf(address),
      note: "workflow",
      link: workflowLink(address),
    });
  const topicNode = (topic, broker) =>
    broker
      ? node(`${broker} ${topic}`, { shape: "broker", label: topic, note: broker })
      : node(`topic ${topic}`, {
          shape: "topic",
          label: topic,
          note: isPattern(topic) ? "pattern" : "topic",
          link: !isPattern(topic) && href("topics", topic),
        });

  for (const it of functions) functionNode(it.metadata, { health: health(it) });
  for (const trigger of triggers) {
    const {
      kind,
      namespace,
      resource: { spec },
    } = trigger;
    const source =
      kind === "topic"
        ? topicNode(spec.topic, trigger.broker)
        : node(trigger.key, { shape: kind, ...caption(trigger), link: trigger.link, trigger });
    const weights = spec.functionref.functionweights ?? {};
    const total = Object.values(weights).reduce((sum, weight) => sum + weight, 0);
    for (const name of trigger.workflow ? [trigger.workflow] : trigger.functions) {
      const address = { namespace, name };
      const target = trigger.workflow
        ? workflowNode(address)
        : functionNode(address, { isAbsent: true });
      join(source, target, "calls", { trigger, share: total ? weights[name] / total : 1 });
      for (const [role, written] of [
        ["answers", spec.respTopic],
        ["fails", spec.errorTopic],
      ]) {
        const { topic, broker } = placeOf(trigger, written ?? "");
        if (topic) join(target, topicNode(topic, broker), role, { trigger });
      }
    }
  }
  for (const { metadata, spec } of workflows) {
    const source = workflowNode(metadata);
    const callees = calleesOf(spec).map(({ type, name }) =>
      (type === "workflow" ? workflowNode : functionNode)(
        { namespace: metadata.namespace, name },
        { isAbsent: true },
      ),
    );
    for (const callee of new Set(callees)) join(source, callee, "may");
  }
  for (const { metadata, spec } of functions) {
    const source = functionNode(metadata);
    // An app's functions share their permissions, so its deploy notes which topics each one uses.
    const used = metadata.annotations?.["fissile.io/publishes"]?.split(",");
    for (const topic of spec.publishes ?? []) {
      const target = topicNode(topic);
      if (!used || used.includes(topic)) join(source, target, "may");
    }
    for (const [role, destination] of [
      ["may", spec.invocation?.onSuccess],
      ["fails", spec.invocation?.onFailure],
    ]) {
      if (destination?.topic)
        join(
          source,
          topicNode(
            destination.topic.topic,
            destination.topic.messageQueueType === "kafka" && "kafka",
          ),
          role,
        );
      if (destination?.function)
        join(
          source,
          functionNode(
            { namespace: metadata.namespace, name: destination.function.name },
            { isAbsent: true },
          ),
          role,
        );
    }
  }
  const topics = [...nodes.values()].filter((it) => it.shape === "topic");
  for (const pattern of topics.filter((it) => isPattern(it.label))) {
    const isRead = pattern.edges.some((edge) => edge.role === "calls");
    for (const topic of topics) {
      if (!isPattern(topic.label) && matches(pattern.label, topic.label))
        isRead ? join(topic, pattern, "may") : join(pattern, topic, "may");
    }
  }
  return [...nodes.values()];
}

/** A route's path gets the whole first line, and its methods the second. */
function caption({ kind, source, type }) {
  if (kind !== "http") return { label: source, note: type.noun };
  const [methods, ...path] = source.split(" ");
  return { label: path.join(" "), note: methods.replaceAll(",", ", ") };
}

/** The nodes that `seeds` lead to in either direction. `choose` may thin out each one's neighbours. */
export function around(seeds, most = Infinity, choose = (nodes) => nodes) {
  const found = new Set(seeds);
  for (const node of found) {
    const neighbours = node.edges.map(({ from, to }) => (from === node ? to : from));
    for (const next of choose(
      neighbours.filter((it) => !found.has(it)),
      node,
    )) {
      if (found.size < most) found.add(next);
    }
  }
  return [...found];
}

export function flowsOf(nodes) {
  const seen = new Set();
  const flows = [];
  for (const node of nodes) {
    if (seen.has(node)) continue;
    flows.push(around([node]));
    for (const member of flows.at(-1)) seen.add(member);
  }
  return flows;
}
