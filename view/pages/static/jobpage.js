// Lays out one job, for its view and for its report.

import { change } from "./address.js";
import { amount, count, duration, energy, number, percent, words } from "./amounts.js";
import { anchor, button, card, code, el, notice, table, tile } from "./dom.js";
import { jobTable } from "./jobtable.js";
import { panelGrid, panelKey } from "./panel.js";
import { zoomButtons, zoomTo } from "./period.js";
import { findings, nodeList, scoreTable } from "./scores.js";
import { between, moment, parse, spanOf } from "./times.js";

/**
 * @typedef {object} Surroundings
 * @property {Span} span what is plotted
 * @property {boolean} online whether there are other views to link to
 * @property {(node: string) => string | undefined} nodeLink
 * @property {Child[]} actions beside the title
 * @property {Child[]} plotActions
 */

/** @param {JobPage} page @param {Surroundings} around */
export function jobPage(page, around) {
  const { report } = page;
  const setting = { span: around.span, phases: page.phases, events: page.events, nodeLink: around.nodeLink };
  const whole = spanOf(page.whole);
  const zoomed = around.span.from > whole.from + 1 || around.span.to < whole.to - 1;
  return el("div", "stack",
    header(report.job, whole, around.actions),
    report.damaged && el("p", "warning", "A record of this job is damaged, so its nodes, times or names may be incomplete. ", code("strobe store verify"), " names the file."),
    findings(report, around.nodeLink),
    tiles(report),
    scoreTable(report),
    earlierRuns(page, around.online),
    el("div", "heading plots", el("h2", "", "Over time"), el("span", "faint", between(around.span)), el("span", "spacer"), around.plotActions,
      zoomed && button("Whole job", () => change({ from: null, to: null })), zoomButtons(() => around.span, whole)),
    page.panels.length > 0 ? [panelKey(page.panels, setting), panelGrid(page.panels, setting)]
      : notice("There is nothing to plot", "No rows cover this period. The job may be shorter than the sampling interval, or its rows may have expired."),
    page.notes.map((note) => el("p", "warning", note)),
    el("div", "panels", steps(page.steps), groups(report, around.nodeLink), eventTable(page.events, around.nodeLink)));
}

/** @param {JobSummary} job @param {Span} whole @param {Child[]} actions */
function header(job, whole, actions) {
  const facts = Object.entries({ user: job.user, account: job.account, partition: job.partition, cluster: job.cluster, application: job.application, "exit code": job.exit_code });
  return el("header", "",
    el("div", "heading", el("h1", "title", `Job ${job.id} `, el("bdi", "name", job.name)),
      job.running ? el("span", "live", "Running") : job.state && el("span", "tag plain", job.state), el("span", "spacer"), actions),
    el("p", "facts", el("span", "", job.running ? `since ${moment(whole.from)}` : between(whole)),
      facts.map(([name, value]) => value && el("span", "", el("span", "faint", `${name} `), el("bdi", "", value)))));
}

/** @param {Scores} report */
function tiles(report) {
  const [nodes, seconds] = [report.job.nodes.length, report.duration_seconds];
  const [nodeHours, wasted, joules] = [(nodes * seconds) / 3600, report.wasted_node_hours, report.energy_joules];
  return el("div", "tiles",
    tile("Duration", duration(seconds), report.job.running ? "so far" : `on ${count(nodes, "node")}`),
    tile("Node-hours", number(nodeHours), `${count(nodes, "node")} × ${duration(seconds)}`),
    tile("Wasted node-hours", wasted === null ? "–" : number(wasted), wasted === null ? "unknown" : `${percent((100 * wasted) / (nodeHours || 1))} of the job`),
    tile(report.energy_estimated ? "Energy, estimated" : "Energy", joules === null ? "–" : energy(joules), joules === null ? "not measured" : `${amount(joules / (seconds || 1), "watts")} on average`),
    tile("Coverage", report.coverage_pct === null ? "–" : percent(report.coverage_pct), "of the readings due"));
}

/** @param {JobPage} page @param {boolean} online */
function earlierRuns({ report, earlier }, online) {
  if (earlier.length === 0) return null;
  const figures = Object.fromEntries((report.resources ?? []).map((r) => [r.resource, Object.fromEntries(Object.entries(r).filter(([, value]) => typeof value === "number"))]));
  const scores = { ...report, figures, findings: (report.findings ?? []).map((finding) => finding.kind) };
  const section = card("This run and earlier ones of the same name",
    jobTable([{ ...report.job, scores }, ...earlier], ["id", "start", "duration", "nodes", "cpu", "balance", "memory", "energy", "wasted", "findings"], online));
  section.classList.add("earlier");
  return section;
}

/** @param {Step[]} all */
function steps(all) {
  const most = 100;
  return all.length > 0 && card("Steps", table(["Step", "Name", "Start", "Duration", "Nodes", ""], all.slice(0, most).map((step) => {
    const span = spanOf({ from: step.start, to: step.end });
    return [step.id, el("span", "clip", step.name), moment(span.from), step.running ? "running" : duration((span.to - span.from) / 1000),
      step.nodes ? number(step.nodes.length) : "–", button("Plot", () => zoomTo(span), `Plot step ${step.id}`)];
  }), [3, 4, 5]), all.length > most && el("p", "faint", `The first ${most} of ${count(all.length, "step")}.`));
}

/** @param {Scores} report @param {Surroundings["nodeLink"]} nodeLink */
function groups(report, nodeLink) {
  const all = report.groups ?? [];
  return all.length > 1 && card("Nodes that behaved alike", table(["Nodes", "Which", "Differ in"],
    all.map((group) => [number(group.nodes.length), nodeList(group.nodes, nodeLink), (group.differs ?? []).map(words).join(", ") || "–"])));
}

/** @param {PolicyEvent[]} events @param {Surroundings["nodeLink"]} nodeLink */
export function eventTable(events, nodeLink) {
  return events.length > 0 && card("Events", table(["Time", "Node", "What"], events.map((event) => [
    moment(parse(event.time)), event.node === "all" ? "all" : anchor(nodeLink(event.node), event.node),
    el("span", "wrap", el("strong", "", event.policy), event.instance && ` on ${event.instance}`, `: ${event.message}`),
  ])));
}
