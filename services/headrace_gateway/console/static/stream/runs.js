import { api, path } from "../lib/api.js";
import { count, dateTime, duration } from "../lib/format.js";
import { useLoad } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { State } from "../parts/badge.js";
import { Card } from "../parts/layout.js";
import { Loaded } from "../parts/states.js";
import { Table } from "../parts/table.js";
import { Logs } from "./logs.js";

const LIMIT = 50;

export function Runs({ config, stats }) {
  const load = (signal) =>
    api.get(path`/stream-configs/${config.id}/history`, { query: { limit: LIMIT }, signal });
  const history = useLoad(load, [stats.streamID, stats.status]);
  const [opened, setOpened] = useState();
  const started = (run) => dateTime(run.timestamp * 1000);
  const columns = [
    { label: "Started", cell: started },
    { label: "State", cell: (run) => html`<${State} state=${run.status} />` },
    { label: "Duration", class: "number optional", cell: (run) => duration(run.durationMs / 1000) },
    { label: "Rows", class: "number", cell: (run) => count(run.rowsInserted) },
    { label: "Rejected", class: "number optional", cell: (run) => count(run.rowsSkipped) },
    { label: "Error", class: "wrap toned bad", cell: (run) => run.errorMessage },
    {
      label: "Actions",
      class: "number",
      cell: (run) => html`
        <button
          class="quiet small"
          aria-expanded=${opened?.id === run.id}
          onClick=${() => setOpened(opened?.id === run.id ? undefined : run)}
        >
          Logs
        </button>
      `,
    },
  ];
  return html`
    <${Card}>
      <${Loaded} from=${history}>
        ${(runs) => html`
          <${Table} label="Runs" tall columns=${columns} rows=${runs} rowKey=${(run) => run.id} />
          ${runs.length === LIMIT && html`<footer class="hint">These are the last ${LIMIT} runs.</footer>`}
        `}
      <//>
    <//>
    ${
      opened &&
      html`<h2>Logs of the run from ${started(opened)}</h2>
        <${Logs} stats=${{ streamID: opened.id }} />`
    }
  `;
}
