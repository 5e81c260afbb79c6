/** Every pipeline, with the state of its newest job. */

import { api } from "../lib/api.js";
import { count } from "../lib/format.js";
import { useLoad } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { State } from "../parts/badge.js";
import { matches, Search } from "../parts/fields.js";
import { Card, PageHeader } from "../parts/layout.js";
import { Empty, Loaded } from "../parts/states.js";
import { Table } from "../parts/table.js";
import { moment, pipelinePath, sinksOf, sourcesOf } from "./jobs.js";

const MOST_PIPELINES = 1000;

const connectors = (nodes) => [...new Set(nodes.map((node) => node.operator))].join(", ");

const COLUMNS = [
  {
    label: "Name",
    class: "wrap",
    sort: ({ name }) => name,
    cell: ({ id, name, job }) =>
      html`<a href="#${pipelinePath(id)}">${name}</a
        >${job?.state === "Failed" && html`<small class="cause">${job.failure_message}</small>`}`,
  },
  {
    label: "State",
    sort: ({ job }) => job?.state ?? "",
    cell: ({ job }) => html`<${State} state=${job?.state} />`,
  },
  { label: "Reads", class: "optional", cell: ({ graph }) => connectors(sourcesOf(graph)) },
  { label: "Writes", class: "optional", cell: ({ graph }) => connectors(sinksOf(graph)) },
  {
    label: "Parallelism",
    class: "number optional",
    sort: (row) => row.parallelism,
    cell: (row) => row.parallelism,
  },
  {
    label: "Created",
    class: "number optional",
    sort: (row) => row.created_at,
    cell: (row) => moment(row.created_at),
  },
];

async function load(signal) {
  const pipelines = await api.get("/pipelines", { query: { limit: MOST_PIPELINES }, signal });
  const jobs = await api.get("/jobs", { signal });
  const newest = new Map(jobs.data.toReversed().map((job) => [job.pipeline_id, job]));
  return {
    rows: pipelines.data.map((row) => ({ ...row, job: newest.get(row.id) })),
    more: pipelines.has_more,
  };
}

export default function Pipelines() {
  const pipelines = useLoad(load, [], { every: 3000 });
  return html`
    <${PageHeader} title="Pipelines" subtitle="Streaming SQL over databases, brokers and files.">
      <a class="button primary" href="#/pipelines/new">New pipeline</a>
    <//>
    <${Loaded} from=${pipelines}>${(data) => html`<${List} ...${data} />`}<//>
  `;
}

function List({ rows, more }) {
  const [search, setSearch] = useState("");
  if (!rows.length) {
    return html`
      <${Card}>
        <${Empty} title="There are no pipelines yet">
          <p>A pipeline keeps running a SQL script. The editor has examples that need no database.</p>
          <a class="button" href="#/pipelines/new">Open the editor</a>
        <//>
      <//>
    `;
  }
  return html`
    <${Card}
      title=${more ? `The newest ${count(rows.length)}` : "All pipelines"}
      actions=${html`<${Search} label="Find a pipeline" value=${search} onChange=${setSearch} />`}
    >
      <${Table}
        label="Pipelines"
        columns=${COLUMNS}
        rows=${rows.filter(({ id, name, job }) => matches(search, name, id, job?.state))}
        rowKey=${(row) => row.id}
        empty=${html`<${Empty} title="No pipeline matches" />`}
      />
    <//>
  `;
}
