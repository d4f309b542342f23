// Inputs that keep their value in the address.

import { change, current } from "./address.js";
import { el } from "./dom.js";

/** @param {string} label @param {HTMLElement} input */
export function field(label, input) {
  return el("label", "field", el("span", "label", label), input);
}

/** @param {string[][]} options values and their titles */
export function optionsOf(options) {
  return options.map(([value, title]) => el("option", { value }, title ?? value));
}

/**
 * @param {string} label @param {string} name of the parameter
 * @param {HTMLElement[]} options of which the first is the default
 * @param {Params} [resets] other parameters that a choice changes
 */
export function choice(label, name, options, resets = {}) {
  const select = el("select", { name, onchange: () => change({ ...resets, [name]: select.value }) }, options);
  const value = current().params.get(name);
  if (value !== null && ![...select.options].some((option) => option.value === value)) select.append(...optionsOf([[value]]));
  if (value !== null) select.value = value;
  return field(label, select);
}

/** @param {string} label @param {string} name @param {string} placeholder @param {Params} [resets] @param {HTMLDataListElement} [suggestions] */
export function entry(label, name, placeholder, resets = {}, suggestions) {
  const input = el("input", { name, placeholder, type: "search", autocomplete: "off", value: current().params.get(name) ?? "" });
  input.onchange = () => change({ ...resets, [name]: input.value.trim() });
  const labelled = field(label, input);
  if (suggestions) {
    input.setAttribute("list", (suggestions.id = `${name}-suggestions`));
    labelled.append(suggestions);
  }
  return labelled;
}

/** Options for metrics, those of a set together. @param {{metric: string, title: string}[]} quantities */
export function metricOptions(quantities) {
  /** @type {Map<string, HTMLOptGroupElement>} */
  const groups = new Map();
  for (const { metric, title } of quantities) {
    const set = metric.includes(".") ? `Set ${metric.split(".")[0]}` : "Resources";
    const group = groups.get(set) ?? el("optgroup", { label: set });
    group.append(...optionsOf([[metric, title]]));
    groups.set(set, group);
  }
  return [...groups.values()];
}
