import { html } from "../lib/preact.js";
import { Value } from "../parts/table.js";

/** A row, or its key: each column's name and value. */
export function RowValues({ row }) {
  return html`
    <dl class="row-values">
      ${Object.entries(row).map(
        ([name, value]) =>
          html`<dt>${name}</dt>
            <dd><${Value} value=${value} /></dd>`,
      )}
    </dl>
  `;
}
