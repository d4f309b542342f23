// The period in view: from and to in the address, or else the last so many seconds, live.

import { change } from "./address.js";
import { duration } from "./amounts.js";
import { field, optionsOf } from "./controls.js";
import { button, el } from "./dom.js";
import { fromWallClock, parse, periodOf, wallClock, zoneAt } from "./times.js";

const lengths = [10, 60, 300, 900, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400];
const shortest = 20;

/** Returns the period that the address fixes, if it does. @param {URLSearchParams} params @returns {Span | null} */
export function fixedSpan(params) {
  const span = { from: parse(params.get("from") ?? ""), to: parse(params.get("to") ?? "") };
  return span.from < span.to ? span : null;
}

/** @param {URLSearchParams} params */
export function lastSeconds(params) {
  const seconds = Number(params.get("last"));
  return seconds > 0 && seconds < 1e9 ? seconds : null;
}

/** @param {Span} span @param {Params} [others] */
export function zoomTo(span, others = {}) {
  change({ ...periodOf({ from: span.from, to: Math.max(span.to, span.from + shortest) }), last: null, at: null, ...others });
}

/** @param {() => Span} span gives what is in view @param {Span} [bounds] */
export function zoomButtons(span, bounds = { from: 0, to: Infinity }) {
  /** @param {number} start @param {number} end in lengths of the period, from its start */
  const move = (start, end) => () => {
    const { from, to } = span();
    const length = Math.min((end - start) * (to - from), bounds.to - bounds.from);
    const first = Math.max(bounds.from, Math.min(from + start * (to - from), bounds.to - length));
    zoomTo({ from: first, to: first + length });
  };
  return el("span", "buttons",
    button("‹", move(-0.5, 0.5), "Earlier"), button("−", move(-1, 2), "Zoom out"), button("+", move(1 / 3, 2 / 3), "Zoom in"), button("›", move(0.5, 1.5), "Later"));
}

/** @param {() => Span} span @param {boolean} live */
export function periodControls(span, live) {
  const seconds = (span().to - span().from) / 1000;
  const select = el("select", { name: "last", onchange: () => change({ last: select.value, from: null, to: null, at: null }) },
    !(live && lengths.includes(seconds)) && el("option", { disabled: true, selected: true }, `${live ? "Last " : ""}${duration(seconds)}`),
    optionsOf(lengths.map((length) => [String(length), `Last ${duration(length)}`])));
  if (live && lengths.includes(seconds)) select.value = String(seconds);

  const end = el("input", { type: "datetime-local", name: "to", step: "1", value: wallClock(span().to).slice(0, 19) });
  // A half-typed date is often valid too, so the period changes only when the reader leaves the field.
  const jump = () => {
    const to = fromWallClock(end.value);
    if (to > 0 && Math.abs(to - span().to) >= 1000) zoomTo({ from: to - 1000 * seconds, to });
  };
  end.onblur = jump;
  end.onkeydown = (event) => void (event.key === "Enter" && jump());
  return el("div", "controls",
    field("Period", select), !live && field(`Ending (${zoneAt(span().to)})`, end), zoomButtons(span),
    live && button("Pause", () => zoomTo(span())), live && el("span", "live", "Live"));
}
