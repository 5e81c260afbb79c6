import { count, plural } from "../lib/format.js";
import { html, useState } from "../lib/preact.js";
import { Checkbox, matches, Search } from "../parts/fields.js";
import { Card } from "../parts/layout.js";
import { Empty } from "../parts/states.js";
import { takesEveryTable } from "./draft.js";

/** The list is one stop for the Tab key, since it may be long; the arrow keys move within it. */
export function TablePicker({ draft, onChange }) {
  const { tables, ticked } = draft;
  const [search, setSearch] = useState("");
  const shown = tables.filter((name) => matches(search, name));
  const shownTicked = shown.filter((name) => ticked.has(name)).length;

  function tick(names, on) {
    const next = new Set(ticked);
    for (const name of names) on ? next.add(name) : next.delete(name);
    onChange(next);
  }
  return html`
    <${Card}
      title="Tables"
      actions=${html`<${Search} label="Filter tables" value=${search} onChange=${setSearch} />`}
    >
      <div class="row tick-all">
        <${Checkbox}
          label=${search ? `All ${count(shown.length)} that match` : "All tables"}
          checked=${shown.length > 0 && shownTicked === shown.length}
          indeterminate=${shownTicked > 0 && shownTicked < shown.length}
          onChange=${(on) => tick(shown, on)}
        />
        <span class="muted" role="status">
          ${count(ticked.size)} of ${plural(tables.length, "table")} ticked
        </span>
      </div>
      ${!shown.length && html`<${Empty} title="No table matches the filter" />`}
      <div
        class="ticks"
        role="group"
        aria-label="Tables; the arrow keys move among them"
        onKeyDown=${moveFocus}
      >
        ${shown.map(
          (name, index) => html`
            <${Checkbox}
              key=${name}
              label=${name}
              tabindex=${index ? -1 : 0}
              checked=${ticked.has(name)}
              onChange=${(on) => tick([name], on)}
            />
          `,
        )}
      </div>
      ${
        takesEveryTable(draft) &&
        html`
          <footer class="hint">
            With all ticked, the stream takes the tables that are created later too.
          </footer>
        `
      }
    <//>
  `;
}

function moveFocus(event) {
  const boxes = [...event.currentTarget.querySelectorAll("input")];
  const across = getComputedStyle(event.currentTarget).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (!step) return;
  event.preventDefault();
  boxes[boxes.indexOf(event.target) + step]?.focus();
}
