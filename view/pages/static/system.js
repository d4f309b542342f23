// The view of the whole system.

import { change, changed, jobLink, linkTo } from "./address.js";
import { words } from "./amounts.js";
import { get } from "./api.js";
import { choice, entry, metricOptions, optionsOf } from "./controls.js";
import { anchor, button, card, code, el, fill, notice } from "./dom.js";
import { axisWidth, heatmap, jobName } from "./heatmap.js";
import { refreshing } from "./live.js";
import { loadList } from "./load.js";
import { fixedSpan, lastSeconds, periodControls, zoomTo } from "./period.js";
import { explain } from "./problems.js";
import { rightMargin } from "./surface.js";
import { between, moment, parse, periodOf, spanOf } from "./times.js";

// Nodes send about once a second and out of step, so the newest ticks are incomplete.
const settling = 2000;
const [hour, day] = [3600e3, 86400e3];

/** @param {Visit} visit */
export async function systemView({ params, signal }) {
  /** @type {Catalog} */
  const catalog = await get("plots/catalog", {}, signal);
  if (!catalog.data) {
    return notice("There are no rows yet", "Start ", code("strobed"), " on a node with this root as its upstream, or bring data in with ",
      code("strobe import"), ". ", anchor(linkTo("tree"), "The tree"), " shows who is connected.");
  }
  const data = spanOf(catalog.data);
  const { span, live } = chosenPeriod(params, data, catalog);
  const subject = { metric: params.get("metric") ?? catalog.quantities[0].metric, instance: params.get("instance") };
  const instances = el("datalist", "");
  const skip = Number(params.get("skip"));
  let pause = live ? 2 : 0;

  async function draw() {
    const shown = span();
    const height = Math.max(320, innerHeight - 372);
    const [order, show] = [params.get("order"), params.get("show")];
    /** @type {Heatmap} */
    const map = await get("plots/heatmap", {
      ...subject, ...periodOf(shown), order, show, nodes: params.get("nodes"), skip: skip || null, limit: params.get("limit"),
      width: plotWidth(), height: Math.min(4096, Math.round(height * Math.min(2, devicePixelRatio))),
    }, signal);
    if (live) pause = Math.min(60, Math.max(1, map.grid.step_seconds));
    fill(instances, optionsOf(map.instances.filter(Boolean).map((name) => [name])));
    if (map.picture.members.length === 0) return nothingIn(shown, data);

    const side = el("aside", "");
    /** @param {Span} when @param {boolean} now */
    const showLoad = async (when, now) => {
      if (!map.quantity.intensive) fill(side, await loadList(subject, when, now, signal).catch((error) => (signal.aborted ? null : explain(error))));
    };
    const pinned = parse(params.get("at") ?? "");
    const length = Math.max(3000 * Math.min(60, map.grid.interval_seconds), 5000);
    const end = pinned || Math.min(shown.to, live ? Infinity : data.to);
    await showLoad({ from: end - (pinned ? 1000 * map.grid.step_seconds : length), to: end }, live && !pinned);

    const title = [map.quantity.title, subject.instance].filter(Boolean).join(", ");
    const heading = el("div", "heading", el("h1", { title: map.quantity.help ?? "" }, title), el("span", "faint", between(shown)),
      params.has("limit") && button(`Show all ${map.nodes} nodes`, () => change({ skip: null, limit: null })));
    return el("div", map.quantity.intensive ? "" : "beside", card(null, heading, heatmap(map, {
      span: shown, height: Math.min(height, 48 * map.picture.members.length), show: show ?? "outliers",
      logarithmic: params.get("scale") === "log", outlines: params.get("jobs") !== "hidden",
      zoom: (selected, rows) => zoomTo(selected, rows ? { skip: skip + rows.first || null, limit: rows.end - rows.first } : {}),
      async pick(node, cell, outlined) {
        if (!live) history.replaceState(null, "", changed({ at: periodOf(cell).to }));
        showLoad(cell, false);
        const jobs = map.jobs_omitted > 0 ? await jobsOn(node, cell, signal).catch(() => outlined) : outlined;
        return [el("div", "links",
          anchor(linkTo("node", node, live ? { last: (shown.to - shown.from) / 1000 } : periodOf(shown)), `Node ${node}`),
          jobs.slice(0, 8).map((job) => anchor(jobLink(job), jobName(job))), jobs.length === 0 && el("span", "faint", "No job"))];
      },
    })), side);
  }

  document.title = "System · Strobe";
  return el("div", "stack wide", toolbar(catalog, instances, periodControls(span, live)), await refreshing(signal, draw, () => pause));
}

/**
 * Without a period in the address, data that still arrives is followed, and other data is shown up to its end.
 * @param {URLSearchParams} params @param {Span} data @param {Catalog} catalog
 */
function chosenPeriod(params, data, catalog) {
  const now = parse(catalog.now);
  const [fixed, last, skew] = [fixedSpan(params), lastSeconds(params), now - Date.now()];
  if (fixed || (!last && !catalog.live)) {
    const span = fixed ?? { from: Math.min(data.to - 1000, Math.max(data.from, data.to - day)), to: data.to };
    return { live: false, span: () => span };
  }
  const length = last ? 1000 * last : ([60e3, 300e3, 900e3].find((each) => each > now - data.from) ?? hour);
  const span = () => {
    const to = Math.floor(Date.now() + skew - settling);
    return { from: to - length, to };
  };
  return { live: true, span };
}

/** The width that the style sheet leaves for the cells. */
function plotWidth() {
  const [padding, side] = [74, innerWidth > 1000 ? 296 : 0];
  return Math.max(100, Math.min(4096, innerWidth - padding - side - axisWidth - rightMargin));
}

/** @param {Catalog} catalog @param {HTMLDataListElement} instances @param {Child} period */
function toolbar(catalog, instances, period) {
  const allRows = { skip: null, limit: null };
  return el("div", "controls",
    choice("Metric", "metric", metricOptions(catalog.quantities), { instance: null }),
    entry("Instance", "instance", "all", {}, instances),
    entry("Nodes", "nodes", "n[1-64]", allRows),
    choice("Order", "order", optionsOf(["name", "value", "job", ...catalog.groups].map((order) => [order, words(order)])), allRows),
    choice("Keep", "show", optionsOf([["outliers", "Outliers"], ["max", "Highest"], ["min", "Lowest"], ["mean", "Means"]])),
    choice("Colour", "scale", optionsOf([["", "Linear"], ["log", "Log"]])),
    choice("Jobs", "jobs", optionsOf([["", "Outlined"], ["hidden", "Hidden"]])),
    el("span", "spacer"), period);
}

/** @param {Span} shown @param {Span} data */
function nothingIn(shown, data) {
  return notice("No rows match", `No selected node has this metric from ${between(shown)}. The latest rows are of ${moment(data.to)}. `,
    anchor(changed({ from: null, to: null, last: null, at: null, nodes: null, instance: null, skip: null, limit: null }), "Show those, for all nodes"),
    ", or choose another metric.");
}

/** @param {string} node @param {Span} cell @param {AbortSignal} signal */
async function jobsOn(node, cell, signal) {
  /** @type {JobList} */
  const list = await get("jobs", { nodes: node, ...periodOf(cell), limit: 8, no_scores: "true" }, signal);
  return list.jobs ?? [];
}
