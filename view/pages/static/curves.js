// Draws values over time. A missing value leaves a gap.

import { columnSpan } from "./times.js";

/** @param {import("./surface.js").Frame} frame @param {Grid} grid @param {(value: number) => number} y */
export function curves(frame, grid, y) {
  const { pen } = frame;
  const first = columnSpan(grid, 0);
  const [left, each] = [frame.x(first.from), frame.x(first.to) - frame.x(first.from)];

  /** A wide column is drawn as a flat step: a slope would suggest readings between the ticks. @param {Maybe[]} values @returns {number[][][]} */
  function pieces(values) {
    /** @type {number[][][]} */
    const found = [];
    values.forEach((value, i) => {
      if (value === null) return;
      const [opens, closes] = [values[i - 1] == null, values[i + 1] == null];
      if (opens) found.push([]);
      const offsets = each > 6 ? [0, 1] : [...(opens ? [0] : []), 0.5, ...(closes ? [1] : [])];
      for (const offset of offsets) found[found.length - 1].push([left + (i + offset) * each, y(value)]);
    });
    return found;
  }

  /** @param {number[][]} points */
  const trace = (points) => points.forEach(([px, py], i) => (i ? pen.lineTo(px, py) : pen.moveTo(px, py)));

  return {
    /** @param {Maybe[]} values @param {string} colour @param {number} width */
    line(values, colour, width) {
      Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
      pen.beginPath();
      pieces(values).forEach(trace);
      pen.stroke();
    },
    /** Both edges must have the same gaps. @param {Maybe[]} lows @param {Maybe[]} highs @param {string} colour */
    band(lows, highs, colour) {
      const bottoms = pieces(lows);
      pen.fillStyle = colour;
      pen.beginPath();
      pieces(highs).forEach((top, i) => trace([...top, ...bottoms[i].reverse()]));
      pen.fill();
    },
  };
}

/** The range of the values that are in view, zero included. @param {Span} span @param {Grid} grid @param {Maybe[][]} lines */
export function rangeOf(span, grid, ...lines) {
  const first = columnSpan(grid, 0);
  const [begin, end] = [span.from, span.to].map((time) => Math.max(0, (time - first.from) / (first.to - first.from)));
  const values = lines.flatMap((line) => line.slice(Math.floor(begin), Math.ceil(end))).map((value) => value ?? 0);
  return { low: Math.min(0, ...values), high: Math.max(0, ...values) };
}
