import { api, path } from "../lib/api.js";
import { count, dateTime, sentence, timeOfDay } from "../lib/format.js";
import { useLoad } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { matches, Search, Select } from "../parts/fields.js";
import { Card } from "../parts/layout.js";
import { Empty, Loaded } from "../parts/states.js";
import { Table } from "../parts/table.js";

const LIMIT = 500;
const LEVELS = [
  ["debug", "Everything"],
  ["info", "Information and up"],
  ["warn", "Warnings and errors"],
  ["error", "Errors"],
];
const TONES = { warn: "warn", error: "bad" };
const COLUMNS = [
  {
    label: "Time",
    class: "muted snug",
    cell: ({ timestamp }) => html`<time title=${dateTime(timestamp)}>${when(timestamp)}</time>`,
  },
  {
    label: "Level",
    class: "snug",
    cell: ({ level }) => html`<span class="toned ${TONES[level] ?? "idle"}">${sentence(level)}</span>`,
  },
  { label: "Message", class: "wrap", cell: (entry) => entry.message },
];

function when(timestamp) {
  const today = new Date(timestamp).toDateString() === new Date().toDateString();
  return today ? timeOfDay(timestamp) : dateTime(timestamp);
}

/** Newest first, so that new entries need no scrolling. */
export function Logs({ stats: { streamID } }) {
  const [level, setLevel] = useState("info");
  const [search, setSearch] = useState("");
  const load = (signal) =>
    api.get(path`/streams/${streamID}/logs`, { query: { level, limit: LIMIT }, signal });
  const logs = useLoad(load, [streamID, level], { every: 3000 });
  const filters = html`
    <${Search} label="Filter entries" value=${search} onChange=${setSearch} />
    <${Select} aria-label="Level" value=${level} options=${LEVELS} onChange=${setLevel} />
  `;
  return html`
    <${Card} actions=${filters}>
      <${Loaded} from=${logs}>
        ${(entries) => html`
          <${Table}
            label="Logs"
            tall
            columns=${COLUMNS}
            rows=${entries.filter((entry) => matches(search, entry.message)).reverse()}
            empty=${html`<${Empty} title="No such entries" />`}
          />
          ${
            entries.length === LIMIT &&
            html` <footer class="hint">Only the last ${count(LIMIT)} entries are loaded.</footer> `
          }
        `}
      <//>
    <//>
  `;
}
