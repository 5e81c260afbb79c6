/** One pipeline, and its newest job. */

import { api } from "../lib/api.js";
import { count, duration, rate, timeOfDay } from "../lib/format.js";
import { useAction, useLoad } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { navigate } from "../lib/router.js";
import { State } from "../parts/badge.js";
import { confirm } from "../parts/dialog.js";
import { Card, Figures, PageHeader, Tabs } from "../parts/layout.js";
import { Empty, Loaded, Notice, Problem } from "../parts/states.js";
import { Checkpoints } from "./checkpoints.js";
import { Controls } from "./controls.js";
import { savedDraft, saveDraft } from "./draft.js";
import { GraphTab } from "./graph-tab.js";
import { Errors, Jobs } from "./history.js";
import { hasOutput, jobPath, moment, pipelinePath, sinksOf, sourcesOf } from "./jobs.js";
import { Metrics, percent } from "./metrics.js";
import { Output } from "./output.js";
import { SqlEditor } from "./sql-editor.js";

async function load(id, signal) {
  const get = (route, query) => api.get(route, { query, signal });
  const [pipeline, { data: jobs }] = await Promise.all([
    get(pipelinePath(id)),
    get(`${pipelinePath(id)}/jobs`),
  ]);
  const [job] = jobs;
  const [metrics, { data: checkpoints }, errors] = await Promise.all([
    get(`${jobPath(job)}/operator_metric_groups`),
    get(`${jobPath(job)}/checkpoints`),
    get(`${jobPath(job)}/errors`, { limit: 100 }),
  ]);
  return {
    pipeline,
    graph: pipeline.graph,
    jobs,
    job,
    metrics: new Metrics(metrics.data),
    checkpoints,
    errors,
  };
}

export default function PipelinePage({ id }) {
  const loaded = useLoad((signal) => load(id, signal), [id], { every: 2000 });
  if (loaded.error?.status === 404) {
    return html`
      <${Empty} title="There is no such pipeline">
        <p>It may have been deleted.</p>
        <a href="#/pipelines">See all pipelines</a>
      <//>
    `;
  }
  return html`<${Loaded} from=${loaded}
    >${(data) => html`<${Pipeline} data=${data} reload=${loaded.reload} />`}<//
  >`;
}

function Pipeline({ data, reload }) {
  const { pipeline, graph, job, errors } = data;
  const [current, setCurrent] = useState("graph");
  const action = useAction();
  const tabs = [
    { id: "graph", label: "Graph", Content: GraphTab },
    hasOutput(graph) && { id: "output", label: "Output", Content: OutputTab },
    { id: "checkpoints", label: "Checkpoints", Content: Checkpoints },
    {
      id: "errors",
      label: "Errors",
      Content: Errors,
      count: errors.has_more ? `${errors.data.length}+` : errors.data.length,
    },
    { id: "jobs", label: "Jobs", Content: Jobs },
    { id: "sql", label: "SQL", Content: Script },
  ].filter(Boolean);
  const { Content } = tabs.find((tab) => tab.id === current);

  return html`
    <${PageHeader}
      title=${pipeline.name}
      badge=${html`<span role="status" aria-label="State"><${State} state=${job.state} /></span>`}
      subtitle="${pipeline.id} · created ${moment(pipeline.created_at)}"
    >
      <${Controls} pipeline=${pipeline} job=${job} action=${action} reload=${reload} />
    <//>
    <${Problem} error=${action.error} />
    <${Trouble} job=${job} newest=${errors.data[0]} />
    <${Figures} items=${figures(data)} />
    <${Tabs} label="The pipeline" tabs=${tabs} current=${current} onChange=${setCurrent}
      ><${Content} ...${data}
    /><//>
  `;
}

/** Why the job does not run, where that is known. */
function Trouble({ job, newest }) {
  if (["Failed", "Failing"].includes(job.state))
    return html`<${Problem} title="The job has failed" error=${job.failure_message} />`;
  if (!newest || !["Recovering", "Scheduling"].includes(job.state)) return null;
  const text = `${newest.message} ${newest.details}`;
  return html`<${Notice} tone="warn" title="The job's last message"><p>${text}</p><//>`;
}

function figures({ pipeline, graph, job, metrics, checkpoints }) {
  const last = checkpoints.findLast((each) => each.finish_time);
  // With `preview_sinks`, the same rows go to a sink and to the output.
  const written = sinksOf(graph).filter((node) => node.operator !== "preview");
  return [
    { label: "Rows read", value: rate(metrics.now(sourcesOf(graph), "messages_sent")) },
    {
      label: "Rows written",
      value: rate(metrics.now(written.length ? written : sinksOf(graph), "messages_recv")),
    },
    { label: "Highest back pressure", value: percent(metrics.now(graph.nodes, "backpressure")) },
    { label: "Parallelism", value: pipeline.parallelism },
    {
      label: "Last checkpoint",
      value: timeOfDay(last && last.finish_time / 1000),
      note: `every ${duration(pipeline.checkpoint_interval_micros / 1e6)}`,
    },
    {
      label: "Rows dropped",
      value: count(job.dropped_rows + job.late_rows),
      note: `${count(job.dropped_rows)} bad, ${count(job.late_rows)} late`,
    },
  ];
}

function OutputTab({ job }) {
  return html`<${Card}><${Output} job=${job} /><//>`;
}

function Script({ pipeline: { query } }) {
  const masked = query.includes("********");
  async function copy() {
    const replaces = savedDraft().trim() && savedDraft() !== query;
    const question = {
      title: "Replace your draft?",
      text: "The editor holds a script that has not been started.",
      action: "Replace",
    };
    if (replaces && !(await confirm(question))) return;
    saveDraft(query);
    navigate("/pipelines/new");
  }
  return html`
    <${Card} title="Script" actions=${html`<button onClick=${copy}>Edit a copy</button>`}>
      <${SqlEditor} text=${query} readOnly />
      ${masked && html`<footer class="hint">Secrets are hidden. In a copy, put them in again.</footer>`}
    <//>
  `;
}
