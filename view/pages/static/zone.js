// The switch between UTC and the reader's time zone.

import { change } from "./address.js";
import { button } from "./dom.js";
import { isLocal } from "./times.js";

export function zoneSwitch() {
  const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
  return button(`Times in ${isLocal() ? own : "UTC"}`, () => change({ zone: isLocal() ? null : "local" }), "Switch between UTC and your own time zone");
}
