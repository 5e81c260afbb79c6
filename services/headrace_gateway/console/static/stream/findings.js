/** The rows of one table that a verification found, with the source's and the target's values side by side. */

import { count, plural } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { Card } from "../parts/layout.js";
import { Table, Value } from "../parts/table.js";
import { RowValues } from "./row-values.js";

const COLUMNS = [
  {
    label: "Row",
    class: "key",
    cell: ({ finding, first }) => first && html`<${RowValues} row=${finding.key} />`,
  },
  { label: "Column", class: "name key", cell: ({ column }) => column?.name },
  { label: "In the source", class: "wrap side", cell: (line) => side(line, "source", "target", "missing") },
  { label: "In the target", class: "wrap side", cell: (line) => side(line, "target", "source", "extra") },
];

export function Findings({ table }) {
  const lines = table.findings.flatMap((finding) =>
    finding.columns.length
      ? finding.columns.map((column, index) => ({ finding, column, first: !index }))
      : [{ finding, first: true }],
  );
  const named = table.findings.reduce((sum, finding) => sum + finding.rows, 0);
  const found = table.missing + table.extra + table.differing - table.repaired;
  return html`
    <${Card} title=${table.table}>
      <${Table} label="Differences in ${table.table}" tall columns=${COLUMNS} rows=${lines} />
      ${
        named < found &&
        html`
          <footer class="hint">
            These are ${count(named)} of ${table.countedAll ? "" : "more than "}${plural(found, "row")}.
          </footer>
        `
      }
    <//>
  `;
}

/** `onlyHere` is the kind of finding whose row only this side has. */
function side({ finding, column }, own, other, onlyHere) {
  if (column) return html`<${Marked} value=${column[own]} other=${column[other]} />`;
  if (finding.kind === "differing") return html`<span class="muted">Differs</span>`;
  if (finding.kind !== onlyHere) return html`<span class="toned bad">No such row</span>`;
  return html`
    <span class="muted">${finding.rows > 1 ? `${count(finding.rows)} more such rows` : "Has the row"}</span>
  `;
}

/** Marks what lies between the beginning and the end that both values share, so that even a space shows. */
function Marked({ value, other }) {
  if (!value || !other) return html`<${Value} value=${value} />`;
  const [own, theirs] = [[...value], [...other]];
  const shortest = Math.min(own.length, theirs.length);
  let [start, end] = [0, 0];
  while (start < shortest && own[start] === theirs[start]) start += 1;
  while (start + end < shortest && own.at(-1 - end) === theirs.at(-1 - end)) end += 1;
  const part = (from, to) => own.slice(from, to).join("");
  const middle = part(start, own.length - end);
  return html`
    <span class="value">
      ${part(0, start)}${middle && html`<mark>${middle}</mark>`}${part(own.length - end)}
    </span>
  `;
}
