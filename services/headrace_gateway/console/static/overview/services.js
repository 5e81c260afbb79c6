import { sentence } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { Badge } from "../parts/badge.js";
import { Notice } from "../parts/states.js";

const WITHOUT = {
  scheduler: "nothing starts, stops or recovers",
  reader: "no source is read",
  writer: "no target is written",
  stats: "logs, lag and events are not recorded",
};

export function Services({ processes, nats }) {
  const absent = Object.keys(WITHOUT).filter((role) => !processes[role]);
  return html`
    <section class="row services" aria-label="Services">
      <span class="muted">Services</span>
      ${Object.entries(processes).map(
        ([role, alive]) => html`
          <${Badge} tone=${alive ? "good" : "bad"}>
            ${sentence(role)}${alive > 1 && ` × ${alive}`}${!alive && " is down"}
          <//>
        `,
      )}
      <${Badge} tone=${nats ? "good" : "bad"}>NATS${!nats && " is down"}<//>
    </section>
    ${
      (absent.length > 0 || !nats) &&
      html`
        <${Notice} tone="bad">
          ${absent.map(
            (role) =>
              html`<p>No ${role} service is alive, so ${WITHOUT[role]}. Start one, or see its log.</p>`,
          )}
          ${!nats && html`<p>NATS cannot be reached. Check that it runs, and HEADRACE_NATS_URL.</p>`}
        <//>
      `
    }
  `;
}
