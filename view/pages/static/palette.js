// Colours. The ramp follows viridis and the accents Okabe and Ito's set: both stay apart for colour-blind
// readers, and the ramp also in grey.

const stops = [[68, 1, 84], [71, 45, 123], [59, 82, 139], [44, 114, 142], [33, 145, 140], [40, 174, 128], [94, 201, 98], [173, 220, 48], [253, 231, 37]];

/** 256 colours from low to high, as red, green, blue and alpha. */
export const ramp = new Uint8ClampedArray(4 * 256).map((_, i) => {
  const position = ((i >> 2) / 255) * (stops.length - 1);
  const low = Math.min(Math.floor(position), stops.length - 2);
  const channel = i & 3;
  return channel === 3 ? 255 : stops[low][channel] + (stops[low + 1][channel] - stops[low][channel]) * (position - low);
});

/** The two greys of the hatching that means no data. */
export const hatching = new Uint8ClampedArray([238, 240, 243, 255, 186, 192, 201, 255]);

export const outlierColours = ["#d55e00", "#cc79a7", "#009e73", "#e69f00"];
export const phaseColours = ["#e69f0030", "#009e7328", "#cc79a730", "#56b4e930", "#f0e44240"];

/** Returns a colour of the style sheet. @param {"text" | "faint" | "rule" | "accent" | "card" | "alarm"} name */
export function ink(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/**
 * Maps values to the ramp.
 * @typedef {{low: number, high: number, share: (value: number) => number, value: (share: number) => number}} ColourScale
 * @param {Float32Array} values
 * @param {boolean} fromZero
 * @param {boolean} logarithmic over four decades, so that a spike does not leave all else dark
 * @param {(value: number) => number} divisorOf gives the multiple of the unit in which a value is shown
 * @returns {ColourScale}
 */
export function colourScale(values, fromZero, logarithmic, divisorOf) {
  let [low, high] = [fromZero ? 0 : Infinity, -Infinity];
  for (const value of values) {
    if (value < low) low = value;
    if (value > high) high = value;
  }
  if (!Number.isFinite(low)) low = 0;
  if (!(high > low)) high = low + Math.max(1, Math.abs(low));
  if (low === 0) {
    // Each quarter of the scale is rounded to two digits, so that the legend is easy to read and a live one rarely changes.
    const digit = divisorOf(high) * 10 ** (Math.floor(Math.log10(high / 4 / divisorOf(high))) - 1);
    high = 4 * digit * Math.ceil((0.999 * high) / 4 / digit);
  }
  const [range, depth] = [high - low, 1e4];
  if (!logarithmic) return { low, high, share: (value) => (value - low) / range, value: (share) => low + share * range };
  return {
    low, high,
    share: (value) => Math.log1p(((value - low) / range) * depth) / Math.log1p(depth),
    value: (share) => low + (Math.expm1(share * Math.log1p(depth)) / depth) * range,
  };
}
