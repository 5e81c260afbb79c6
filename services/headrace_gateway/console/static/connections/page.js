import { api, path } from "../lib/api.js";
import { useAction, useLoad } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { confirm } from "../parts/dialog.js";
import { Card, PageHeader } from "../parts/layout.js";
import { Empty, Loaded, Notice, Problem } from "../parts/states.js";
import { Table } from "../parts/table.js";
import { ConnectionDialog } from "./dialog.js";
import { addressOf, kindOf, KINDS, loadConnections } from "./kinds.js";

export default function Connections() {
  const connections = useLoad(loadConnections, []);
  const [editing, setEditing] = useState();
  const [last, setLast] = useState({});
  const action = useAction();

  const test = (connection) =>
    action.run(async () => {
      setLast({ connection, testing: true });
      await api.post(path`/connections/${connection.id}/ping`);
      setLast({ connection, works: true });
    });
  async function remove(connection) {
    const text = "Its address and secrets are forgotten. Nothing changes on the server that it leads to.";
    if (!(await confirm({ title: `Delete ${connection.name}?`, text, action: "Delete" }))) return;
    await action.run(async () => {
      setLast({ connection });
      await api.delete(path`/connections/${connection.id}`);
      await connections.reload();
    });
  }
  function saved() {
    setEditing(undefined);
    setLast({});
    action.clear();
    connections.reload();
  }

  const buttons = (each) => html`
    <button
      class="quiet small"
      aria-label="Test ${each.name}"
      aria-busy=${action.busy && last.testing && last.connection === each}
      onClick=${() => test(each)}
    >
      Test
    </button>
    <button class="quiet small" aria-label="Edit ${each.name}" onClick=${() => setEditing({ saved: each })}>
      Edit
    </button>
    <button class="quiet small" aria-label="Delete ${each.name}" onClick=${() => remove(each)}>Delete</button>
  `;
  const columns = [
    {
      label: "Name",
      class: "name",
      sort: (each) => each.name,
      cell: (each) => html`<strong>${each.name}</strong>`,
    },
    { label: "Kind", class: "optional", sort: kindOf, cell: (each) => KINDS[kindOf(each)].label },
    { label: "Address", class: "wrap mono optional", cell: addressOf },
    { label: "Actions", class: "number", cell: buttons },
  ];
  const empty = html`
    <${Empty} title="No connections yet">
      <p>A connection holds the address and the login of a database, a folder, S3 or Snowflake.</p>
    <//>
  `;
  return html`
    <${PageHeader} title="Connections" subtitle="Secrets are stored encrypted, and never shown again.">
      <button class="primary" onClick=${() => setEditing({})}>New connection</button>
    <//>
    <${Problem} title=${last.connection?.name} error=${action.error} />
    ${last.works && html`<${Notice} tone="good">${last.connection.name} works.<//>`}
    <${Card}>
      <${Loaded} from=${connections}>
        ${(rows) => html`
          <${Table}
            label="Connections"
            columns=${columns}
            rows=${rows}
            rowKey=${(row) => row.id}
            empty=${empty}
          />
        `}
      <//>
    <//>
    ${
      editing &&
      html` <${ConnectionDialog} ...${editing} onSaved=${saved} onClose=${() => setEditing(undefined)} /> `
    }
  `;
}
