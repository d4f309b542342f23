// Shows a job from the data within its report, with no server. Zooming enlarges what the report holds.

import { current } from "./address.js";
import { fill } from "./dom.js";
import { jobPage } from "./jobpage.js";
import { fixedSpan } from "./period.js";
import { spanOf } from "./times.js";
import { zoneSwitch } from "./zone.js";

const zipped = Uint8Array.from(atob(document.querySelector("#data")?.textContent ?? ""), (byte) => byte.charCodeAt(0));
/** @type {JobPage} */
const page = await new Response(new Blob([zipped]).stream().pipeThrough(new DecompressionStream("gzip"))).json();

function show() {
  const span = fixedSpan(current().params) ?? spanOf(page.period);
  const main = /** @type {HTMLElement} */ (document.querySelector("main"));
  const scrolled = scrollY;
  fill(main, jobPage(page, { span, online: false, nodeLink: () => undefined, actions: [zoneSwitch()], plotActions: [] })).ariaBusy = "false";
  scrollTo(0, scrolled);
}

addEventListener("hashchange", show);
show();
