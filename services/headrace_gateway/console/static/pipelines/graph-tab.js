/** The job's graph, beside the charts of the operator that is chosen in it. */

import { bytes, count, rate } from "../lib/format.js";
import { html, useState } from "../lib/preact.js";
import { Chart } from "../parts/chart.js";
import { Card } from "../parts/layout.js";
import { Empty } from "../parts/states.js";
import { Graph } from "./graph.js";
import { percent } from "./metrics.js";

const CHARTS = [
  { name: "messages_recv", label: "Rows in", format: rate, always: true },
  { name: "messages_sent", label: "Rows out", format: rate, always: true },
  { name: "backpressure", label: "Back pressure", format: percent, color: "--warn", always: true },
  { name: "state_bytes", label: "State", format: bytes, color: "--second" },
  { name: "dropped_rows", label: "Bad records dropped", format: count, color: "--bad" },
  { name: "late_rows", label: "Late rows dropped", format: count, color: "--bad" },
];

export function GraphTab({ graph, job, metrics }) {
  const [id, setId] = useState();
  const chosen = graph.nodes.find((node) => node.node_id === id) ?? graph.nodes[0];
  const charts = CHARTS.map((chart) => ({ ...chart, points: metrics.series(chosen, chart.name) }))
    .filter(({ always, points }) => always || points.length)
    .map((chart) => html`<${Chart} key=${chart.name} ...${chart} />`);
  const idle = html`<${Card}
    ><${Empty} title="No measurements"><p>They are taken while the job is running.</p><//><//
  >`;
  return html`
    <div class="graph-tab">
      <${Card}>
        <${Graph} graph=${graph} metrics=${metrics} chosen=${chosen} onChoose=${setId} />
        <footer class="hint">
          Back pressure is the share of time spent waiting for what comes next. The slow part is below the
          last operator that has any.
        </footer>
      <//>
      <section class="stack" aria-label="The chosen operator">
        ${
          job.state === "Running"
            ? html`<h2>${chosen.description} <span class="muted">in the last 5 minutes</span></h2>
                ${charts}`
            : idle
        }
      </section>
    </div>
  `;
}
