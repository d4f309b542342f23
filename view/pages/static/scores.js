// A job's findings and its table of scores.

import { amount, count, percent, words } from "./amounts.js";
import { anchor, button, card, el, joined, meter, table } from "./dom.js";
import { zoomTo } from "./period.js";
import { between, spanOf } from "./times.js";

const [poorBalance, thinCoverage, mostNodes] = [4, 90, 6];
const titles = new Map([["network_rx", "Fabric, received"], ["network_tx", "Fabric, sent"], ["lustre_read", "Lustre reads"], ["lustre_write", "Lustre writes"]]);

/** @param {string[]} nodes @param {(node: string) => string | undefined} nodeLink */
export function nodeList(nodes, nodeLink) {
  const links = joined(nodes.slice(0, mostNodes).map((node) => anchor(nodeLink(node), node)), ", ");
  return el("span", "", links, nodes.length > mostNodes && ` and ${nodes.length - mostNodes} more`);
}

/** @param {Scores} report @param {(node: string) => string | undefined} nodeLink */
export function findings(report, nodeLink) {
  if (!report.findings?.length) {
    const checked = (report.checked ?? []).map((kind) => kind.replaceAll("_", " "));
    return el("section", "card finding none", el("h2", "", "No findings"),
      el("p", "faint", checked.length ? `Checked for: ${checked.join(", ")}.` : "There was too little data to check for any."));
  }
  return report.findings.map((finding) => {
    const [span, nodes] = [spanOf(finding), finding.nodes ?? []];
    const where = nodes.length > 1 && nodes.length === report.job.nodes.length ? `All ${count(nodes.length, "node")}` : nodes.length > 0 && nodeList(nodes, nodeLink);
    const zoom = () => {
      zoomTo(span);
      document.querySelector(".plots")?.scrollIntoView();
    };
    return el("section", "card finding",
      el("h2", "", words(finding.kind)), el("p", "message", finding.message), finding.advice && el("p", "", el("strong", "", "What to try: "), finding.advice),
      el("p", "faint", joined([where, between(span), finding.other_jobs && `with jobs ${finding.other_jobs.join(", ")}`], " · "), " ",
        span.to > span.from && button("Show in the plots", zoom)));
  });
}

/** @param {Scores} report */
export function scoreTable(report) {
  const resources = report.resources ?? [];
  /** @type {string[]} */
  const notes = [];
  /** @param {string | undefined} note */
  const mark = (note) => {
    if (note && !notes.includes(note)) notes.push(note);
    return note && el("sup", { title: note }, String(notes.indexOf(note) + 1));
  };
  const rows = resources.map((r) => {
    /** @param {string} figure @param {Maybe} [value] what is known in its place */
    const unknown = (figure, value = null) => el("span", value === null ? "faint" : "", value === null ? "–" : amount(value, r.unit), mark(r.reasons?.[figure]));
    /** @param {number} pct @param {Maybe} score */
    const level = (pct, score) => el("span", "level", meter(pct / 100), el("span", "figure", percent(pct)), badge(score, false));
    return [
      el("span", "", el("strong", "", titles.get(r.resource) ?? words(r.resource)), el("span", "faint", r.instance && ` ${r.instance}`),
        r.shared && mark("measured on nodes shared with other jobs, whose use is included"),
        r.reduced && mark("scored from reductions, which average out short bursts")),
      sparkline(r.timeline_pct ?? []),
      r.usage_pct === null ? unknown("usage_pct", r.usage_value) : level(r.usage_pct, r.usage_score),
      r.peak_pct === null ? unknown("peak_pct", r.peak_value) : el("span", "level", percent(r.peak_pct), badge(r.peak_score, false)),
      r.sigma_pct === null ? unknown("sigma_pct") : el("span", "level", `±${percent(r.sigma_pct)}`.replace("±<", "<"), badge(r.balance_score, true)),
      r.limit === null ? unknown("limit") : amount(r.limit, r.unit),
      r.coverage_pct === null ? unknown("coverage_pct") : el("span", r.coverage_pct < thinCoverage ? "alarm" : "", percent(r.coverage_pct)),
    ];
  });
  return card("Scores",
    table(["Resource", "Over time", "Usage", "Peak", "Balance", "Limit", "Coverage"], rows, [2, 3, 4, 5, 6]),
    el("p", "faint small", "Usage (the mean while active) and peak are shares of a node's limit, scored 1 to 10. Balance is the spread between nodes; 10 is even."),
    notes.length > 0 && el("ol", "faint small", notes.map((note) => el("li", "", note))));
}

/** @param {Maybe | undefined} score @param {boolean} isBalance */
export function badge(score, isBalance) {
  if (score == null) return null;
  return el("span", { className: isBalance && score < poorBalance ? "badge poor" : `badge tone${Math.ceil(score / 4)}`, title: `${score} of 10` }, String(score));
}

/** @param {Maybe[]} percentages */
function sparkline(percentages) {
  return el("span", "sparkline", percentages.map((pct) => {
    const bar = el("i", pct === null ? "hatched" : "");
    bar.style.height = pct === null ? "100%" : `max(1px, ${Math.min(100, pct)}%)`;
    return bar;
  }));
}
