/** What a start would do, and what stands in its way. */

import { bytes, count, plural, sentence } from "../lib/format.js";
import { html, useState } from "../lib/preact.js";
import { Badge } from "../parts/badge.js";
import { Card, Tabs } from "../parts/layout.js";
import { Empty, Notice } from "../parts/states.js";
import { Table } from "../parts/table.js";
import { NotesTable } from "./notes.js";

const ACTIONS = {
  create: ["done", "Create"],
  keep: ["idle", "Keep its rows"],
  empty: ["bad", "Empty first"],
  replace: ["bad", "Drop and create"],
};
const TABLE_COLUMNS = [
  { label: "Table", class: "name", sort: (table) => table.name, cell: (table) => table.name },
  { label: "In the target", class: "name optional", cell: (table) => table.target },
  {
    label: "Action",
    sort: (table) => table.action ?? "",
    cell: ({ action }) => action && html`<${Badge} tone=${ACTIONS[action][0]}>${ACTIONS[action][1]}<//>`,
  },
  {
    label: "Rows",
    class: "number",
    sort: (table) => table.estimatedRows,
    cell: (table) => count(table.estimatedRows),
  },
  {
    label: "Size",
    class: "number optional",
    sort: (table) => table.estimatedSizeBytes,
    cell: (table) => bytes(table.estimatedSizeBytes),
  },
];
const CAVEAT_COLUMNS = [
  { label: "Caveat", class: "wrap", cell: ([caveat]) => caveat },
  {
    label: "Columns",
    class: "wrap",
    cell: ([, columns]) =>
      columns.length > 5
        ? html`<details>
            <summary>${plural(columns.length, "column")}</summary>
            ${columns.join("\n")}
          </details>`
        : columns.join("\n"),
  },
];

export function CheckReport({ report }) {
  const [tab, setTab] = useState("tables");
  const caveats = caveatsOf(report);
  const statements = [...report.ddl, ...report.tables.flatMap((table) => table.ddl)];
  const tabs = [
    { id: "tables", label: "Tables", count: report.tables.length },
    { id: "caveats", label: "Type caveats", count: caveats.length },
    { id: "notes", label: "Notes", count: report.notes.length },
    { id: "ddl", label: "Target DDL" },
  ];
  const none = (title) => html`<${Empty} title=${title} />`;
  const panels = {
    tables: () =>
      html`<${Table}
        label="Planned tables"
        tall
        columns=${TABLE_COLUMNS}
        rows=${report.tables}
        empty=${none("No table could be planned")}
      />`,
    caveats: () =>
      html`<${Table}
        label="Type caveats"
        tall
        columns=${CAVEAT_COLUMNS}
        rows=${caveats}
        empty=${none("No column has a caveat")}
      />`,
    notes: () => html`<${NotesTable} notes=${report.notes} />`,
    ddl: () =>
      statements.length
        ? html`<pre class="scroll tall listing" tabindex="0">
${statements.map((each) => `${each};`).join("\n\n")}</pre>`
        : none("No statement would be run"),
  };
  return html`
    ${
      report.ok &&
      html`
        <${Notice} tone="good" title="Nothing stands in the way">
          <p>${summary(report)}</p>
        <//>
      `
    }
    <${Problems} problems=${report.problems} />
    <${Tabs} label="Check report" tabs=${tabs} current=${tab} onChange=${setTab}>
      <${Card} key=${tab}>${panels[tab]()}<//>
    <//>
  `;
}

/** Hundreds of tables may have the same problem, so those with one fix stand together. */
function Problems({ problems }) {
  const groups = Map.groupBy(problems, ({ side, fix }) => `${side} ${fix}`);
  return [...groups.values()].map(
    ([{ side, problem, fix }, ...others]) => html`
      <${Notice} tone="bad" title="${sentence(side)}: ${problem}">
        <p>${fix}</p>
        ${
          others.length > 0 &&
          html`
            <details>
              <summary>${`And ${count(others.length)} more like it`}</summary>
              <p>${others.map((each) => each.problem).join("\n")}</p>
            </details>
          `
        }
      <//>
    `,
  );
}

function summary({ tables, resumes }) {
  if (resumes) return "A start would go on from where the last run ended.";
  const total = (field) => tables.reduce((sum, table) => sum + table[field], 0);
  const [rows, size] = [plural(total("estimatedRows"), "row"), bytes(total("estimatedSizeBytes"))];
  return `${plural(tables.length, "table")} with about ${rows} (${size}).`;
}

/** Each caveat once, with the columns that have it. */
function caveatsOf({ tables }) {
  const all = tables.flatMap((table) =>
    table.columns.flatMap(({ name, type, targetType, caveats }) =>
      caveats.map((caveat) => ({
        caveat,
        column: `${table.name}.${name}: ${type}${targetType ? ` → ${targetType}` : ""}`,
      })),
    ),
  );
  return [...Map.groupBy(all, (each) => each.caveat)].map(([caveat, those]) => [
    caveat,
    those.map((each) => each.column),
  ]);
}
