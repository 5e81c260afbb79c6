import { api, path } from "../lib/api.js";
import { count } from "../lib/format.js";
import { useLoad } from "../lib/hooks.js";
import { html, useEffect, useState } from "../lib/preact.js";
import { Card } from "../parts/layout.js";
import { Empty, Loaded } from "../parts/states.js";
import { Table } from "../parts/table.js";
import { RowValues } from "./row-values.js";

const PAGE = 100;
const COLUMNS = [
  { label: "Table", class: "name", cell: (reject) => reject.table },
  { label: "Key", cell: (reject) => html`<${RowValues} row=${reject.key} />` },
  { label: "Column", class: "name optional", cell: (reject) => reject.column },
  { label: "Reason", class: "wrap", cell: (reject) => reject.reason },
  {
    label: "Row",
    cell: ({ row }) =>
      html`<details>
        <summary>Values</summary>
        <${RowValues} row=${row} />
      </details>`,
  },
];

export function Rejects({ stats: { streamID }, rejected }) {
  const [offset, setOffset] = useState(0);
  const load = (signal) =>
    api.get(path`/streams/${streamID}/rejects`, { query: { limit: PAGE, offset }, signal });
  const page = useLoad(load, [streamID, offset]);
  useEffect(() => void (page.data && page.reload()), [rejected]);
  const empty = html`
    <${Empty} title="No rows were rejected">
      <p>
        If a stream is set to skip the rows with a value that the target cannot hold, they are listed here.
      </p>
    <//>
  `;
  return html`
    <${Card}>
      <${Loaded} from=${page}>
        ${({ items, total }) => html`
          <${Table} label="Rejected rows" tall columns=${COLUMNS} rows=${items} empty=${empty} />
          ${
            (total > PAGE || offset > 0) &&
            html`
              <footer class="row">
                <button class="small" disabled=${!offset} onClick=${() => setOffset(offset - PAGE)}>
                  Previous
                </button>
                <button
                  class="small"
                  disabled=${offset + PAGE >= total}
                  onClick=${() => setOffset(offset + PAGE)}
                >
                  Next
                </button>
                <span>${count(offset + 1)} to ${count(offset + items.length)} of ${count(total)}</span>
              </footer>
            `
          }
        `}
      <//>
    <//>
  `;
}
