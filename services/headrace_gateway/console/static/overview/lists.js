/** The overview's two tables. Each gets `all` its rows, and those `shown` by the filter. */

import { dateTime, duration, plural, rate } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { isActive, PHASES, routeOf } from "../lib/streams.js";
import { State } from "../parts/badge.js";
import { Card } from "../parts/layout.js";
import { Progress } from "../parts/progress.js";
import { Empty } from "../parts/states.js";
import { Table } from "../parts/table.js";

const lagOf = ({ stream }) => (isActive(stream?.status) ? stream.lagSeconds : null);

const STREAM_COLUMNS = [
  {
    label: "Stream",
    class: "name",
    sort: (config) => config.name,
    cell: ({ id, name, mode, sources, target }) => html`
      <a href="#/streams/${id}">${name}</a>
      <small>${routeOf(mode, sources, target)}</small>
    `,
  },
  {
    label: "State",
    class: "state",
    sort: ({ stream }) => stream?.status ?? "",
    cell: ({ stream }) => html`<${State} state=${stream?.status} />`,
  },
  { label: "Progress", class: "optional activity", cell: ({ stream }) => stream && activity(stream) },
  {
    label: "Rate",
    class: "number measure",
    sort: ({ stream }) => stream?.rate,
    cell: ({ stream }) => rate(stream?.rate),
  },
  { label: "Lag", class: "number measure", sort: lagOf, cell: (config) => duration(lagOf(config)) },
  { label: "Last error", class: "optional trouble", cell: ({ stream }) => trouble(stream?.lastError) },
];

const PIPELINE_COLUMNS = [
  {
    label: "Pipeline",
    class: "name",
    sort: (pipeline) => pipeline.name,
    cell: ({ id, name }) => html`<a href="#/pipelines/${id}">${name}</a>`,
  },
  {
    label: "State",
    class: "state",
    sort: (pipeline) => pipeline.state,
    cell: ({ state }) => html`<${State} state=${state} />`,
  },
  {
    label: "Rate",
    class: "number measure after-activity",
    sort: (pipeline) => pipeline.rowsPerSecond,
    cell: (pipeline) => rate(pipeline.rowsPerSecond),
  },
  {
    label: "Checkpoint",
    class: "number measure",
    sort: (pipeline) => pipeline.checkpointAgeSeconds,
    cell: ({ checkpointAgeSeconds: age }) =>
      age == null ? duration(age) : `${duration(Math.round(age))} ago`,
  },
  { label: "Last error", class: "optional trouble", cell: (pipeline) => trouble(pipeline.lastError) },
];

function activity({ status, phase, rows, tables, chunksPlanned, chunksCompleted }) {
  if (phase === "copy" && chunksPlanned) {
    return html`<${Progress} label="Copied" share=${Math.min(chunksCompleted / chunksPlanned, 1)} />`;
  }
  if (isActive(status) && phase) return PHASES[phase];
  return tables > 0 && html`<span class="muted">${plural(rows, "row")}, ${plural(tables, "table")}</span>`;
}

function trouble(error) {
  if (!error) return null;
  return html`
    <span class="clamped toned ${error.level === "warn" ? "warn" : "bad"}" title=${error.message}>
      ${error.timestamp && html`<span class="muted">${dateTime(error.timestamp)}${" "}</span>`}${error.message}
    </span>
  `;
}

function List({ title, columns, all, shown, children }) {
  const empty = all.length ? html`<${Empty} title="No name matches the filter" />` : children;
  return html`
    <${Card} title=${title}>
      <${Table} label=${title} columns=${columns} rows=${shown} rowKey=${(row) => row.id} empty=${empty} />
    <//>
  `;
}

export function Streams(rows) {
  return html`
    <${List} title="Streams" columns=${STREAM_COLUMNS} ...${rows}>
      <${Empty} title="No streams yet">
        <p>
          A stream copies tables into another database, files, S3 or Snowflake, and can keep them in step.
        </p>
        <a class="button" href="#/streams/new">Set up a stream</a>
      <//>
    <//>
  `;
}

export function Pipelines(rows) {
  return html`
    <${List} title="Pipelines" columns=${PIPELINE_COLUMNS} ...${rows}>
      <${Empty} title="No pipelines yet">
        <p>A pipeline runs SQL over events and database changes as they come.</p>
        <a class="button" href="#/pipelines/new">Write a query</a>
      <//>
    <//>
  `;
}
