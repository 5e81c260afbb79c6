/** A stream at a glance: its phase, its figures and its charts. */

import { bytes, count, dateTime, duration, plural } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { isActive, PHASES } from "../lib/streams.js";
import { Figures } from "../parts/layout.js";
import { Charts } from "./charts.js";
import { isCopied, rowsLeft } from "./estimates.js";

export function Summary({ config, stats, pace }) {
  return html`
    ${isActive(stats.status) && html`<${Phases} config=${config} stats=${stats} />`}
    <${Figures} items=${figures(stats, pace)} />
    <${Charts} config=${config} stats=${stats} />
  `;
}

function figures(stats, pace) {
  const { tables, reliability, status } = stats;
  const written = stats.nodes[1].stat;
  const total = (figure) => tables.reduce((sum, table) => sum + figure(table), 0);
  const [rows, copied] = [total((table) => table.rows), tables.filter(isCopied).length];
  const unfinished = copied < tables.length && status !== "FINISHED";
  return [
    {
      label: "Rows copied",
      value: count(rows),
      note: unfinished ? `of about ${count(rows + total(rowsLeft))}` : plural(tables.length, "table"),
    },
    unfinished && { label: "Tables copied", value: `${count(copied)} of ${count(tables.length)}` },
    unfinished &&
      status === "RUNNING" && {
        label: "Time left",
        value: duration(pace.secondsLeft(tables)),
        note: "for the rows",
      },
    reliability && {
      label: "Changes applied",
      value: count(total((table) => table.changes)),
      note: reliability.checkpoint && `up to ${reliability.checkpoint}`,
    },
    reliability &&
      isActive(status) && {
        label: "Lag",
        value: duration(reliability.lagSeconds),
        note: reliability.retainedLogBytes != null && `${bytes(reliability.retainedLogBytes)} of log needed`,
      },
    { label: "Data written", value: bytes(written.sumDataSize), note: "in this run" },
    {
      label: isActive(status) ? "Running for" : "Ran for",
      value: duration(written.duration / 1e9),
      note: `from ${dateTime(written.start)}`,
    },
  ];
}

function Phases({ config, stats: { phase, bootstrap, status } }) {
  const syncs = config.mode === "cdc";
  const copies = !syncs || config.source.options?.initialSnapshot?.enabled;
  const steps = [
    { id: "prepare", label: "Prepare" },
    copies && { id: "copy", label: syncs ? "Snapshot" : "Copy" },
    copies && { id: "complete", label: syncs ? "Catch up and index" : "Build indexes" },
    syncs && { id: "follow", label: "Follow" },
  ].filter(Boolean);
  const ofSnapshot = { copying: "copy", catching_up: "complete", completed: "follow" }[bootstrap?.phase];
  const now = phase === "follow" || !PHASES[phase] || phase === "release" ? (ofSnapshot ?? phase) : phase;
  const at = Math.max(
    steps.findIndex((step) => step.id === now),
    0,
  );
  const doing = status === "PAUSED" ? "Paused" : (PHASES[phase] ?? "Waiting to connect; the logs say more");
  return html`
    <div class="row spread">
      <ol class="steps" aria-label="Phase">
        ${steps.map(
          ({ label }, index) =>
            html`<li class=${index < at ? "passed" : ""} aria-current=${index === at ? "step" : undefined}>
              ${label}
            </li>`,
        )}
      </ol>
      <span class="muted">${doing}</span>
    </div>
  `;
}
