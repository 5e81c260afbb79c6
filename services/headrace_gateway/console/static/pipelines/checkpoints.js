/** A job's last checkpoints, and what each operator did for the one that is chosen. */

import { api } from "../lib/api.js";
import { bytes, duration } from "../lib/format.js";
import { useLoad } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { Card } from "../parts/layout.js";
import { Empty, Loaded } from "../parts/states.js";
import { Table } from "../parts/table.js";
import { jobPath, moment, nodeCalled } from "./jobs.js";

const SPANS = { Alignment: "Aligning", Sync: "Taking", Async: "Storing", Committing: "Committing" };

const seconds = (span) => (span.finish_time - span.start_time) / 1e6;

export function Checkpoints({ graph, job, checkpoints }) {
  const [chosen, setChosen] = useState();
  const complete = checkpoints.filter((each) => each.finish_time);
  // The one that it opens with stays, so that the figures do not change under the reader's eyes.
  const epoch = (complete.find((each) => each.epoch === chosen) ?? complete.at(-1))?.epoch;
  if (epoch !== chosen) setChosen(epoch);

  const columns = [
    {
      label: "Epoch",
      cell: (row) =>
        html`<button
          class="small"
          aria-pressed=${row.epoch === epoch}
          disabled=${!row.finish_time}
          onClick=${() => setChosen(row.epoch)}
        >
          ${row.epoch}
        </button>`,
    },
    { label: "Began", cell: (row) => moment(row.start_time) },
    {
      label: "Took",
      class: "number",
      cell: (row) => (row.finish_time ? duration(seconds(row)) : "Not complete"),
    },
  ];
  const empty = html`<${Empty} title="This job has taken no checkpoint"
    ><p>A running job takes one at every interval, and one as it stops.</p><//
  >`;
  return html`
    <div class=${epoch ? "checkpoints" : ""}>
      <${Card} title="The last ten">
        <${Table}
          label="Checkpoints"
          columns=${columns}
          rows=${checkpoints.toReversed()}
          rowKey=${(row) => row.epoch}
          empty=${empty}
        />
      <//>
      ${epoch && html`<${Shares} graph=${graph} job=${job} epoch=${epoch} />`}
    </div>
  `;
}

function Shares({ graph, job, epoch }) {
  const route = `${jobPath(job)}/checkpoints/${epoch}/operator_checkpoint_groups`;
  const shares = useLoad((signal) => api.get(route, { signal }), [route], { every: 3000 });

  function longest({ subtasks }, event) {
    const spans = subtasks.flatMap((subtask) => subtask.event_spans).filter((span) => span.event === event);
    return spans.length ? Math.max(...spans.map(seconds)) : null;
  }
  const columns = [
    { label: "Operator", class: "wrap", cell: (row) => nodeCalled(graph, row.operator_id).description },
    { label: "Changed state", class: "number", cell: (row) => bytes(row.bytes) },
    ...Object.entries(SPANS).map(([event, label]) => ({
      label,
      class: "number",
      cell: (row) => duration(longest(row, event)),
    })),
  ];
  return html`
    <${Card} title="Epoch ${epoch}">
      <${Loaded} from=${shares}
        >${({ data }) => html`<${Table} label="Epoch ${epoch}" columns=${columns} rows=${data} />`}<//
      >
      <footer class="hint">Times are those of each operator's slowest task.</footer>
    <//>
  `;
}
