/** A configuration and its latest stream, which users know as one thing. */

import { api, path } from "../lib/api.js";
import { useAction, useLoad } from "../lib/hooks.js";
import { html, useEffect, useMemo, useState } from "../lib/preact.js";
import { isActive, routeOf } from "../lib/streams.js";
import { record } from "../lib/trends.js";
import { State } from "../parts/badge.js";
import { Card, PageHeader, Tabs } from "../parts/layout.js";
import { Empty, Loaded, Notice, Problem } from "../parts/states.js";
import { Check } from "./check.js";
import { Configuration } from "./configuration.js";
import { Controls } from "./controls.js";
import { Pace } from "./estimates.js";
import { Logs } from "./logs.js";
import { Notes } from "./notes.js";
import { RecentWarning } from "./recent-warning.js";
import { Rejects } from "./rejects.js";
import { Runs } from "./runs.js";
import { startProblems } from "./starting.js";
import { Summary } from "./summary.js";
import { Tables } from "./tables.js";
import { Verification } from "./verification.js";

async function loadSetup(id, signal) {
  const config = await api.get(path`/stream-configs/${id}`, { signal, exact: true });
  const connection = (id) => api.get(path`/connections/${id}`, { signal });
  const ids = [config.target.id, ...config.source.connections.map((entry) => entry.connectionId)];
  const [target, ...sources] = await Promise.all(ids.map(connection));
  return { config, sources, target };
}

/** While a stream is active it is the latest, so the history need not be asked. */
async function loadStats(id, known, signal) {
  const latest = async () =>
    (await api.get(path`/stream-configs/${id}/history`, { query: { limit: 1 }, signal }))[0]?.id;
  const streamId = isActive(known?.status) ? known.streamID : await latest();
  if (!streamId) return null;
  const stats = await api.get(path`/streams/${streamId}/stats`, { signal });
  const { counter, duration } = stats.nodes[1].stat;
  const reading = { rows: counter, seconds: duration / 1e9, lagSeconds: stats.reliability?.lagSeconds };
  if (stats.status === "RUNNING") record(streamId, reading);
  return stats;
}

const pollingPause = (stats) => (isActive(stats?.status) ? 1500 : 4000);

export default function StreamPage({ id }) {
  const setup = useLoad((signal) => loadSetup(id, signal), [id], { every: 15_000 });
  // After a failure the history is asked again, since the run may have been forgotten meanwhile.
  const load = (signal) => loadStats(id, stats.error ? undefined : stats.data, signal);
  const stats = useLoad(load, [id], { every: pollingPause });
  if (setup.error?.status === 404 || (stats.error?.status === 404 && !isActive(stats.data?.status))) {
    return html`
      <${Empty} title="There is no such stream">
        <p>It may have been deleted.</p>
        <a href="#/">Go to the overview</a>
      <//>
    `;
  }
  const page = (latest) => html`
    <${Stream} ...${setup.data} stats=${latest} reload=${stats.reload} reloadSetup=${setup.reload} />
  `;
  return html`<${Loaded} from=${setup.data ? stats : setup}>${page}<//>`;
}

function Stream({ config, sources, target, stats, reload, reloadSetup }) {
  const action = useAction();
  const [startProblem] = useState(startProblems.get(config.id));
  useEffect(() => void startProblems.delete(config.id), []);
  const pace = useMemo(() => new Pace(), [stats?.streamID]);
  if (stats) pace.note(stats);
  const route = routeOf(
    config.mode,
    sources.map((each) => each.name),
    target.name,
  );
  const comparable = [...sources, target].every((each) => each.spec.database);
  return html`
    <${PageHeader} title=${config.name} badge=${html`<${State} state=${stats?.status} />`} subtitle=${route}>
      <${Controls} config=${config} stats=${stats} action=${action} reload=${reload} />
    <//>
    <${Problem} error=${action.error ?? (!stats && !action.busy && startProblem)} />
    <${Problem} title="The stream failed" error=${stats?.error} />
    ${isActive(stats?.status) && html`<${RecentWarning} stats=${stats} />`}
    ${stats?.reliability?.warning && html`<${Notice} tone="warn"><p>${stats.reliability.warning}</p><//>`}
    ${
      stats
        ? html`<${Summary} config=${config} stats=${stats} pace=${pace} />`
        : html`
            <${Card}>
              <${Empty} title="This stream has not run yet"><p>Read its check below, and start it.</p><//>
            <//>
          `
    }
    <${Details}
      key=${Boolean(stats)}
      config=${config}
      stats=${stats}
      pace=${pace}
      comparable=${comparable}
      reloadSetup=${reloadSetup}
      reload=${reload}
    />
  `;
}

function Details(properties) {
  const { stats } = properties;
  const rejected = stats?.tables.reduce((sum, table) => sum + table.skippedRows, 0);
  const ofRuns = [
    { id: "tables", label: "Tables", count: stats?.tables.length, Panel: Tables },
    { id: "logs", label: "Logs", Panel: Logs },
    { id: "rejects", label: "Rejected rows", count: rejected, Panel: Rejects },
    { id: "verification", label: "Verification", Panel: Verification },
    { id: "notes", label: "Notes", Panel: Notes },
    { id: "runs", label: "Runs", Panel: Runs },
  ];
  const tabs = [
    ...(stats ? ofRuns : []),
    { id: "check", label: "Check", Panel: Check },
    { id: "configuration", label: "Configuration", Panel: Configuration },
  ];
  const [current, setCurrent] = useState(tabs[0].id);
  const { Panel } = tabs.find((tab) => tab.id === current);
  return html`
    <${Tabs} label="Details" tabs=${tabs} current=${current} onChange=${setCurrent}>
      <${Panel} ...${properties} rejected=${rejected} />
    <//>
  `;
}
