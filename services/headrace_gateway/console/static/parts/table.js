import { valueText } from "../lib/exact.js";
import { html, useState } from "../lib/preact.js";

const collator = new Intl.Collator(undefined, { numeric: true });

/**
 * @typedef {object} Column
 * @property {string} label
 * @property {(row: any) => any} cell
 * @property {(row: any) => string | number} [sort] Makes the column sortable, by this value.
 * @property {string} [class] `number` aligns right, `wrap` lets text wrap, `optional` hides it when narrow.
 */

/**
 * A table that scrolls under its header if it is `tall`. `empty` stands in for no rows.
 * @param {{label: string, columns: Column[], rows: any[], rowKey?: (row: any) => any}} properties
 */
export function Table({ label, columns, rows, rowKey, empty, tall }) {
  const [order, setOrder] = useState({});
  if (!rows.length && empty) return empty;
  const shown = columns.filter(Boolean);
  const sort = shown.find((column) => column.label === order.label)?.sort;
  const sorted = sort ? rows.toSorted((a, b) => compare(sort(a), sort(b)) * order.sign) : rows;

  function heading(column) {
    const sign = order.label === column.label ? order.sign : 0;
    const turn = () =>
      setOrder({ label: column.label, sign: -sign || (column.class?.includes("number") ? -1 : 1) });
    return html`
      <th scope="col" class=${column.class} aria-sort=${{ 1: "ascending", [-1]: "descending" }[sign]}>
        ${column.sort ? html`<button type="button" onClick=${turn}>${column.label}</button>` : column.label}
      </th>
    `;
  }

  return html`
    <div class="scroll ${tall ? "tall" : ""}">
      <table aria-label=${label}>
        <thead>
          <tr>
            ${shown.map(heading)}
          </tr>
        </thead>
        <tbody>
          ${sorted.map(
            (row, index) => html`
              <tr key=${rowKey ? rowKey(row) : index}>
                ${shown.map((column) => html`<td class=${column.class}>${column.cell(row)}</td>`)}
              </tr>
            `,
          )}
        </tbody>
      </table>
    </div>
  `;
}

function compare(a, b) {
  return typeof a === "string" ? collator.compare(a, b) : (a ?? -1) - (b ?? -1);
}

/** A value of the user's data, from `parseExact`. NULL and empty text look unlike any other value. */
export function Value({ value }) {
  if (value == null) return html`<span class="value absent">NULL</span>`;
  if (value === "") return html`<span class="value absent">empty</span>`;
  return html`<span class="value">${valueText(value)}</span>`;
}
