import { api, path } from "../lib/api.js";
import { sentence } from "../lib/format.js";
import { useLoad } from "../lib/hooks.js";
import { html } from "../lib/preact.js";
import { Badge } from "../parts/badge.js";
import { Card } from "../parts/layout.js";
import { Empty, Loaded } from "../parts/states.js";
import { Table } from "../parts/table.js";

const COLUMNS = [
  {
    label: "Kind",
    sort: (note) => note.kind,
    cell: ({ kind }) => html`<${Badge} tone=${kind === "hint" ? "idle" : "warn"}>${sentence(kind)}<//>`,
  },
  { label: "Table", class: "name", sort: (note) => note.table ?? "", cell: (note) => note.table },
  { label: "Subject", class: "name optional", cell: (note) => note.subject },
  { label: "Note", class: "wrap", cell: (note) => note.message },
];

export function NotesTable({ notes }) {
  const empty = html`<${Empty} title="Nothing is left out or changed" />`;
  return html`<${Table} label="Notes" tall columns=${COLUMNS} rows=${notes} empty=${empty} />`;
}

export function Notes({ stats }) {
  const load = (signal) => api.get(path`/streams/${stats.streamID}/report`, { signal });
  const report = useLoad(load, [stats.streamID, stats.phase]);
  return html`
    <${Card}>
      <${Loaded} from=${report}> ${({ notes }) => html`<${NotesTable} notes=${notes} />`} <//>
    <//>
  `;
}
