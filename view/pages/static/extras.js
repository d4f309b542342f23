// Lets the reader add any metric to the plots of a job or a node.

import { change } from "./address.js";
import { get } from "./api.js";
import { metricOptions } from "./controls.js";
import { button, el } from "./dom.js";

/** The columns to ask for, which suit a panel as the style sheet lays it out. */
export function panelWidth() {
  return Math.round(innerWidth > 1000 ? Math.min(innerWidth, 1400) / 2 - 80 : Math.max(200, innerWidth - 150));
}

/** @param {URLSearchParams} params @param {AbortSignal} signal */
export async function metricAdder(params, signal) {
  /** @type {{sets: {set: string, metrics: {name: string, type: string}[]}[] | null}} */
  const { sets } = await get("sets", {}, signal);
  const quantities = (sets ?? []).flatMap(({ set, metrics }) => metrics.filter((m) => m.type !== "text").map((m) => ({ metric: `${set}.${m.name}`, title: m.name })));
  const added = params.getAll("metric");
  const select = el("select", { name: "add", ariaLabel: "Add a metric", onchange: () => change({ metric: [select.value, ...added] }) },
    el("option", { disabled: true, selected: true }, "Add a metric…"), metricOptions(quantities.filter((q) => !added.includes(q.metric))));
  return [added.length > 0 && button("Remove added", () => change({ metric: null })), select];
}
