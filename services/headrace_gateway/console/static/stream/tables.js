import { api, path } from "../lib/api.js";
import { bytes, count, duration, sentence } from "../lib/format.js";
import { useAction } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { Badge } from "../parts/badge.js";
import { Dialog } from "../parts/dialog.js";
import { Checkbox, matches, Search } from "../parts/fields.js";
import { Card } from "../parts/layout.js";
import { Progress } from "../parts/progress.js";
import { Empty, Problem } from "../parts/states.js";
import { Table } from "../parts/table.js";
import { isCopied, shareOf } from "./estimates.js";

const figure = (label, value, format = count, style = "") => ({
  label,
  class: `number ${style}`,
  sort: value,
  cell: (table) => format(value(table)),
});

export function Tables({ config, stats, pace, reload }) {
  const [search, setSearch] = useState("");
  const [resyncing, setResyncing] = useState();
  const { tables, status } = stats;
  const [syncs, running] = [config.mode === "cdc", status === "RUNNING"];
  const onlyChanges = syncs && !config.source.options?.initialSnapshot?.enabled;
  const pending = new Map(stats.pendingTables?.map(({ name, action }) => [name, action]));
  const any = (field) => tables.some((table) => table[field] > 0);

  function progress(table) {
    if (pending.has(table.name))
      return html`<${Badge} tone="warn">${sentence(pending.get(table.name))} pending<//>`;
    if (running && table.state && isCopied(table)) {
      return table.state === "following"
        ? html`<${Badge} tone="good">Following<//>`
        : html`<${Badge} tone="busy">Catching up<//>`;
    }
    if (running && !isCopied(table) && !table.rowsRead) return html`<span class="muted">Waiting</span>`;
    if (onlyChanges && !table.rows) return html`<span class="muted">Changes only</span>`;
    if (isCopied(table) || status === "FINISHED") return html`<${Badge} tone="done">Copied<//>`;
    return html`<${Progress} label="Copied of ${table.name}" share=${shareOf(table)} />`;
  }
  const columns = [
    { label: "Table", class: "name", sort: (table) => table.name, cell: nameOf },
    { label: "Progress", class: "activity", sort: shareOf, cell: progress },
    running &&
      !tables.every(isCopied) &&
      figure(
        "Time left",
        (table) => (isCopied(table) ? null : pace.secondsLeft([table])),
        duration,
        "measure",
      ),
    figure("Rows", (table) => table.rows, count, "measure"),
    syncs && figure("Changes", (table) => table.changes, count, "measure optional"),
    figure("Data", (table) => table.bytes, bytes, "measure optional"),
    any("skippedRows") && figure("Rejected", (table) => table.skippedRows),
    any("nulledValues") && figure("Set to NULL", (table) => table.nulledValues),
    any("zeroDates") && figure("Zero dates", (table) => table.zeroDates),
    syncs && {
      label: "Actions",
      class: "number measure",
      cell: ({ name }) =>
        html`<button class="quiet small" aria-label="Resync ${name}" onClick=${() => setResyncing(name)}>
          Resync
        </button>`,
    },
  ];
  const empty = tables.length
    ? html`<${Empty} title="No table matches the filter" />`
    : html`<${Empty} title="No tables"><p>They appear once the source's structure has been read.</p><//>`;
  const turn = (table) => (isCopied(table) ? 2 : table.rowsRead > 0 ? 0 : 1);
  // Among hundreds, those that are being copied come first, and those that are done last.
  const shown = tables
    .filter((table) => matches(search, table.name, table.target))
    .sort((a, b) => turn(a) - turn(b));
  return html`
    <${Card}
      actions=${
        tables.length > 10 &&
        html` <${Search} label="Filter tables" value=${search} onChange=${setSearch} /> `
      }
    >
      <${Table}
        label="Tables"
        tall
        columns=${columns}
        rows=${shown}
        rowKey=${(table) => table.name}
        empty=${empty}
      />
    <//>
    ${
      resyncing &&
      html`
        <${Resync}
          config=${config}
          table=${resyncing}
          reload=${reload}
          onClose=${() => setResyncing(undefined)}
        />
      `
    }
  `;
}

/** With the name in the target, if that says something new. */
function nameOf({ name, target }) {
  const renamed = target && target !== name && !target.endsWith(`.${name}`);
  return html`${name}${renamed && html`<span class="muted"> → ${target}</span>`}`;
}

function Resync({ config, table, reload, onClose }) {
  const [discardRows, setDiscardRows] = useState(false);
  const action = useAction();
  const resync = () =>
    action.run(async () => {
      await api.post(path`/stream-configs/${config.id}/tables`, { resync: [table], discardRows });
      await reload();
      onClose();
    });
  const button = html`<button class="danger" aria-busy=${action.busy}>Resync</button>`;
  return html`
    <${Dialog} title="Resync ${table}?" actions=${button} onClose=${onClose} onSubmit=${resync}>
      <p>
        Its copy in the target is emptied, and incomplete until it has been copied anew. The other tables keep
        flowing.
      </p>
      <${Checkbox}
        label="Also if the target has more than a copy brings back"
        checked=${discardRows}
        onChange=${setDiscardRows}
      />
      <${Problem} error=${action.error} />
    <//>
  `;
}
