/** What is at hand beside the editor: saved tables, connections and examples. */

import { api } from "../lib/api.js";
import { useLoad } from "../lib/hooks.js";
import { html, useEffect, useState } from "../lib/preact.js";
import { matches, Search } from "../parts/fields.js";
import { Card } from "../parts/layout.js";
import { Loaded } from "../parts/states.js";
import { EXAMPLES } from "./examples.js";

const SEARCH_FROM = 8;
const RESERVED = `all and as between case current_date current_time current_timestamp distinct else false from
  group having in is join like not null on or select then true union when where`.split(/\s+/);

const quoted = (text, mark) => mark + text.replaceAll(mark, mark + mark) + mark;
const spelt = (name) =>
  /^[a-z_][a-z\d_]*$/.test(name) && !RESERVED.includes(name) ? name : quoted(name, '"');
const columnsOf = (table) =>
  table.schema?.fields?.map((field) => field.name ?? field.field_name ?? field.fieldName) ?? [];

async function loadKnown(signal) {
  const [tables, profiles] = await Promise.all([
    api.get("/connection_tables", { query: { limit: 2000 }, signal }),
    api.get("/connection_profiles", { signal }),
  ]);
  const sorted = ({ data }) => data.toSorted((a, b) => a.name.localeCompare(b.name));
  return { tables: sorted(tables), profiles: sorted(profiles) };
}

/** `editor` is a ref. */
export function Shelf({ editor }) {
  const known = useLoad(loadKnown, []);
  const [search, setSearch] = useState("");
  const { tables = [], profiles = [] } = known.data ?? {};
  useEffect(() => {
    // CodeMirror would take a dot for the end of a schema's name.
    editor.current.know(
      Object.fromEntries(tables.map((table) => [table.name.replaceAll(".", "\\."), columnsOf(table)])),
    );
  }, [known.data]);

  function insertTable({ name, table_type: type }) {
    const alone = type === "source" && !editor.current.text.trim();
    editor.current.insert(alone ? `SELECT * FROM ${spelt(name)};` : spelt(name));
  }
  const shelves = {
    Tables: tables.map((table) => ({
      name: table.name,
      about: [`${table.connector} ${table.table_type}`, columnsOf(table).join(", ")]
        .filter(Boolean)
        .join(": "),
      use: () => insertTable(table),
    })),
    Connections: profiles.map(({ name, connector }) => ({
      name,
      about: connector,
      use: () => editor.current.insert(`connection_profile = ${quoted(name, "'")}`),
    })),
    Examples: EXAMPLES.map((example) => ({ ...example, use: () => editor.current.replace(example.query) })),
  };
  const many = tables.length + profiles.length >= SEARCH_FROM;

  return html`
    <${Card} title="At hand">
      <div class="shelf">
        ${many && html`<${Search} label="Find by name" value=${search} onChange=${setSearch} />`}
        ${["Examples", "Tables", "Connections"].map(
          (title) =>
            html`<${Items}
              title=${title}
              items=${shelves[title].filter(({ name }) => matches(search, name))}
            />`,
        )}
        <${Loaded} from=${known}>
          ${() => !tables.length && html`<p class="hint">No tables are saved. Use CREATE TABLE.</p>`}
        <//>
      </div>
    <//>
  `;
}

function Items({ title, items }) {
  if (!items.length) return null;
  return html`
    <h3>${title}</h3>
    <ul aria-label=${title}>
      ${items.map(
        ({ name, about, use }) => html`
          <li key=${name}>
            <button title=${`${name}\n${about}`} onClick=${use}>
              <span>${name}</span><small>${about}</small>
            </button>
          </li>
        `,
      )}
    </ul>
  `;
}
