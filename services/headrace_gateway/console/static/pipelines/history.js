/** What has happened to a pipeline: its job's errors, and its jobs. */

import { count, duration } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { Badge, State } from "../parts/badge.js";
import { Card } from "../parts/layout.js";
import { Empty } from "../parts/states.js";
import { Table } from "../parts/table.js";
import { moment, nodeCalled } from "./jobs.js";

const LEVELS = { Error: ["bad", "Error"], Warn: ["warn", "Warning"], Info: ["idle", "Note"] };

export function Errors({ graph, errors }) {
  function level(error) {
    const [tone, label] = LEVELS[error.level];
    return html`<${Badge} tone=${tone}>${label}<//>`;
  }
  function place({ operator_id: id, task_index: task }) {
    return id
      ? html`${nodeCalled(graph, id)?.description}${task !== null && html`<small>Task ${task}</small>`}`
      : "The job";
  }
  const columns = [
    { label: "Time", class: "optional", cell: (error) => moment(error.created_at) },
    { label: "Level", cell: level },
    { label: "Where", class: "wrap optional", cell: place },
    {
      label: "Cause and remedy",
      class: "wrap",
      cell: (error) => html`${error.message}<small>${error.details}</small>`,
    },
  ];
  return html`
    <${Card}>
      <${Table}
        label="Errors"
        columns=${columns}
        rows=${errors.data}
        rowKey=${(error) => error.id}
        empty=${html`<${Empty} title="This job has had no errors or warnings" />`}
        tall
      />
      ${errors.has_more && html`<footer class="hint">These are the newest ${errors.data.length}.</footer>`}
    <//>
  `;
}

const JOB_COLUMNS = [
  { label: "Job", class: "optional", cell: (job) => html`<code>${job.pub_id}</code>` },
  { label: "State", cell: (job) => html`<${State} state=${job.state} />` },
  { label: "Started", class: "wrap", cell: (job) => moment(job.start_time) },
  {
    label: "Ran for",
    class: "number optional",
    cell: (job) => duration(job.start_time && job.finish_time && (job.finish_time - job.start_time) / 1e6),
  },
  { label: "Bad records", class: "number optional", cell: (job) => count(job.dropped_rows) },
  { label: "Late rows", class: "number optional", cell: (job) => count(job.late_rows) },
  { label: "Failure", class: "wrap", cell: (job) => job.failure_message },
];

export function Jobs({ jobs }) {
  return html`
    <${Card}>
      <${Table} label="Jobs" columns=${JOB_COLUMNS} rows=${jobs} rowKey=${(job) => job.id} tall />
      <footer class="hint">
        Each start and restart makes a job, which resumes from the last checkpoint.
      </footer>
    <//>
  `;
}
