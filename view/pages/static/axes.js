// Draws axes.

import { number, scaleOf } from "./amounts.js";
import { ink } from "./palette.js";
import { offsetAt, wallClock, zoneAt } from "./times.js";

/** @typedef {import("./surface.js").Frame} Frame */

const [second, minute, hour, day] = [1e3, 60e3, 3600e3, 86400e3];
const timeSteps = [
  1, 2, 5, 10, 20, 50, 100, 200, 500, ...[1, 2, 5, 10, 15, 30].flatMap((n) => [n * second, n * minute]),
  ...[1, 2, 3, 6, 12].map((n) => n * hour), ...[1, 2, 7, 14, 28, 91, 364].map((n) => n * day),
].sort((a, b) => a - b);
const months = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/** @param {Frame} frame @param {string} text @param {number} x @param {number} y @param {CanvasTextAlign} align @param {number} [room] */
export function label({ pen }, text, x, y, align, room = Infinity) {
  const letters = [...text];
  while (letters.length > 1 && pen.measureText(letters.join("")).width > room) letters.splice(-2, 2, "…");
  pen.textAlign = align;
  pen.textBaseline = "middle";
  pen.fillText(letters.join(""), x, y);
}

/** Draws below the area, with the zone at its left. @param {Frame} frame */
export function timeAxis(frame) {
  const { pen, span, width, height } = frame;
  const wanted = ((span.to - span.from) / width) * 84;
  const step = timeSteps.find((each) => each >= wanted) ?? Math.ceil(wanted / (364 * day)) * 364 * day;
  const offset = offsetAt(span.from);
  const zone = zoneAt(span.from);
  pen.fillStyle = ink("faint");
  label(frame, zone, -8, height + 14, "right");
  for (let time = Math.ceil((span.from + offset) / step) * step - offset; time <= span.to; time += step) {
    const x = Math.round(frame.x(time));
    const text = tickName(wallClock(time), step) + (zoneAt(time) === zone ? "" : "*");
    const half = pen.measureText(text).width / 2;
    pen.fillRect(Math.min(x, width - 1), height, 1, 4);
    if (x - half > -4 && x + half < width + 12) label(frame, text, x, height + 14, "center");
  }
}

/** @param {string} clock @param {number} step */
function tickName(clock, step) {
  if (step >= 91 * day) return clock.slice(0, 10);
  if (step >= day || (step >= minute && clock.endsWith("00:00:00.000"))) return `${Number(clock.slice(8, 10))} ${months[Number(clock.slice(5, 7)) - 1]}`;
  return clock.slice(11, step >= minute ? 16 : step >= second ? 19 : step >= 100 ? 21 : 23);
}

/**
 * Draws the axis and its rules, with the unit above, and returns where values lie.
 * @param {Frame} frame @param {number} low @param {number} high @param {string} unit
 * @returns {(value: number) => number}
 */
export function valueAxis(frame, low, high, unit) {
  const { pen, width, height } = frame;
  if (!(high > low)) high = low + 1;
  const { divisor, symbol } = scaleOf(Math.max(high, -low), unit);
  const wanted = (high - low) / divisor / Math.max(2, height / 34);
  const decade = 10 ** Math.floor(Math.log10(wanted));
  const step = divisor * decade * ([1, 2, 2.5, 5].find((each) => each * decade >= wanted) ?? 10);
  const top = high + (high - low) * 0.04;
  /** @param {number} value */
  const y = (value) => height * (1 - (value - low) / (top - low));
  for (let i = Math.ceil(low / step); i * step <= top; i++) {
    pen.fillStyle = ink("rule");
    pen.fillRect(0, Math.min(height - 1, Math.round(y(i * step))), width, 1);
    pen.fillStyle = ink("faint");
    label(frame, number((i * step) / divisor + 0), -8, y(i * step), "right");
  }
  label(frame, symbol, pen.measureText(symbol).width > 48 ? -48 : -8, -13, pen.measureText(symbol).width > 48 ? "left" : "right");
  return y;
}

/** Names as many rows as fit. @param {Frame} frame @param {string[]} names @param {number} room */
export function rowAxis(frame, names, room) {
  const each = frame.height / names.length;
  const every = each >= 12 ? 1 : Math.ceil(24 / each);
  frame.pen.fillStyle = ink("faint");
  for (let i = 0; i < names.length; i += every) {
    if (each >= 12 || i * each < frame.height - 8) label(frame, names[i], -8, Math.max(5, (i + 0.5) * each), "right", room - 10);
  }
}

/** Draws within the area only. @param {Frame} frame @param {() => void} draw */
export function clipped({ pen, width, height }, draw) {
  pen.save();
  pen.beginPath();
  pen.rect(0, 0, width, height);
  pen.clip();
  draw();
  pen.restore();
}
