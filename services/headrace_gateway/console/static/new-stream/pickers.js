/** What both ends of a stream are chosen with. */

import { ConnectionDialog } from "../connections/dialog.js";
import { addressOf, kindOf, KINDS } from "../connections/kinds.js";
import { api, path } from "../lib/api.js";
import { useLoad } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { SelectField } from "../parts/fields.js";
import { isDatabase } from "./draft.js";

export function ConnectionPicker({ label, kinds, connections, reloadConnections, value, onChange }) {
  const [adding, setAdding] = useState(false);
  const fitting = connections.filter((each) => kinds.includes(kindOf(each)));
  async function added(connection) {
    await reloadConnections();
    setAdding(false);
    onChange(connection);
  }
  return html`
    <div class="picker">
      <${SelectField}
        label=${label}
        placeholder=${fitting.length ? "Choose…" : "None yet: add one"}
        hint=${value && addressOf(value)}
        value=${value?.id}
        options=${fitting.map((each) => [each.id, `${each.name} (${KINDS[kindOf(each)].label})`])}
        onChange=${(id) => onChange(fitting.find((each) => each.id === id))}
      />
      <button type="button" onClick=${() => setAdding(true)}>New connection</button>
      ${
        adding &&
        html` <${ConnectionDialog} kinds=${kinds} onSaved=${added} onClose=${() => setAdding(false)} /> `
      }
    </div>
  `;
}

/** The server's own databases, if the connection leads to one. */
export function useDatabases(connection) {
  const load = (signal) => api.get(path`/connections/${connection.id}/databases`, { signal });
  return useLoad(connection && isDatabase(connection) && load, [connection?.id]);
}

export function DatabasePicker({ databases, value, onChange }) {
  const names = databases.data?.filter((each) => !each.isSystem).map((each) => each.name) ?? [];
  return html`
    <${SelectField}
      label="Database"
      required
      placeholder=${databases.data || databases.error ? "Choose…" : "Loading…"}
      value=${value}
      options=${value && !names.includes(value) ? [value, ...names] : names}
      onChange=${onChange}
    />
  `;
}
