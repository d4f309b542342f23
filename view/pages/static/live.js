// Keeps a view up to date.

import { el, fill } from "./dom.js";
import { explain } from "./problems.js";

/**
 * Returns an element that holds what draw makes, and draws it again for as long as pause gives a time. A slow
 * server is asked less often, and nothing changes under a reader who is selecting or has pinned a spot.
 * @param {AbortSignal} signal
 * @param {() => Promise<Child | Child[]>} draw
 * @param {() => number} pause in seconds, or 0 to stop
 */
export async function refreshing(signal, draw, pause) {
  const warning = el("p", { className: "warning", role: "status", hidden: true });
  const body = el("div", "stack");
  const busy = () => document.hidden || body.querySelector(".selecting, .pinned, select:focus") !== null || getSelection()?.type === "Range";

  /** @param {boolean} first */
  async function update(first) {
    const began = performance.now();
    try {
      const content = first || !busy() ? await draw() : null;
      if (content && (first || !busy())) {
        fill(body, content);
        warning.hidden = true;
      }
    } catch (error) {
      if (signal.aborted) return;
      if (first) fill(body, explain(error));
      else fill(warning, `Not up to date: ${error instanceof Error ? error.message : error}. Trying again.`).hidden = false;
    }
    const wait = Math.max(1000 * pause(), 3 * (performance.now() - began));
    if (pause() > 0) setTimeout(() => signal.aborted || update(false), wait);
  }

  await update(true);
  return el("div", "", warning, body);
}
