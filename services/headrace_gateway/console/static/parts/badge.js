import { sentence } from "../lib/format.js";
import { html } from "../lib/preact.js";

const TONES = {
  good: ["Running"],
  done: ["Finished"],
  bad: ["Failed", "Failing"],
  warn: ["Paused", "Recovering", "Restarting"],
  idle: ["Stopped", "Not started", "Time limit reached", "Event limit reached"],
};

/** `tone` is good, done, busy, warn, bad or idle. */
export function Badge({ tone = "idle", children }) {
  return html`<span class="badge ${tone}">${children}</span>`;
}

/** The state of a stream, a job or a verification, in either API's spelling. */
export function State({ state }) {
  const label = state ? sentence(state) : "Not started";
  const tone = Object.keys(TONES).find((tone) => TONES[tone].includes(label)) ?? "busy";
  return html`<${Badge} tone=${tone}>${label}<//>`;
}
