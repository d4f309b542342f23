// Prints quantities with their units.

const decimal = ["", "k", "M", "G", "T", "P", "E"];
const binary = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const prefixed = new Map([["bytes", "B"], ["bytes_per_second", "B/s"], ["watts", "W"], ["joules", "J"], ["watt_hours", "Wh"], ["hz", "Hz"]]);
const symbols = new Map([["cpus", "CPUs"], ["percent", "%"], ["celsius", "°C"], ["seconds", "s"], ["seconds_per_second", "s/s"], ["per_second", "/s"]]);

/** Returns the multiple of a unit that suits a magnitude. @param {number} magnitude @param {string} unit */
export function scaleOf(magnitude, unit) {
  const symbol = prefixed.get(unit);
  if (!symbol) return { divisor: 1, symbol: symbols.get(unit) ?? unit.replace("_per_second", "/s").replaceAll("_", " ") };
  const [base, prefixes] = unit === "bytes" ? [1024, binary] : [1000, decimal];
  let power = 0;
  while (Math.abs(magnitude) / base ** power >= 999.5 && power < prefixes.length - 1) power++;
  return { divisor: base ** power, symbol: prefixes[power] + symbol };
}

/** @param {number} value */
export function number(value) {
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e15)) return Number(value.toPrecision(3)).toExponential();
  if (size >= 1e6) return value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
  return value.toLocaleString("en", size >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

/** @param {Maybe | undefined} value @param {string} unit */
export function amount(value, unit) {
  if (value == null || Number.isNaN(value)) return "no data";
  const { divisor, symbol } = scaleOf(value, unit);
  return `${number(value / divisor)}${symbol === "%" ? "" : " "}${symbol}`.trim();
}

/** Rounds down, as `strobe score` does, so that a figure never contradicts its score. @param {Maybe | undefined} value */
export function percent(value) {
  if (value == null) return "–";
  if (value > 0 && value < 0.1) return "<0.1%";
  return `${value < 10 ? Math.floor(value * 10) / 10 : Math.floor(value)}%`;
}

/** @param {Maybe | undefined} joules */
export function energy(joules) {
  return joules == null ? "–" : amount(joules / 3600, "watt_hours");
}

/** @param {number} n @param {string} thing */
export function count(n, thing) {
  return `${n.toLocaleString("en")} ${thing}${n === 1 ? "" : "s"}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const whole = Math.round(seconds);
  if (Math.abs(seconds) < 0.9995) return seconds ? `${number(seconds * 1000)} ms` : "0 s";
  if (whole < 60) return `${number(seconds)} s`;
  /** @type {[number, string, number, string]} */
  const [large, largeName, small, smallName] = whole < 3600 ? [60, "min", 1, "s"] : whole < 2 * 86400 ? [3600, "h", 60, "min"] : [86400, "d", 3600, "h"];
  const rest = Math.floor((whole % large) / small);
  return `${Math.floor(whole / large)} ${largeName}${rest ? ` ${rest} ${smallName}` : ""}`;
}

/** Turns a name such as "idle_gpu" into words. @param {string} name */
export function words(name) {
  const text = name.replaceAll("_", " ").replace(/\bio\b/, "I/O").replace(/\b(cpu|gpu|mpi|numa|os|id)(s?)\b/g, (_, word, plural) => word.toUpperCase() + plural);
  return text.charAt(0).toUpperCase() + text.slice(1);
}
