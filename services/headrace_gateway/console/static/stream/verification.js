import { api, path } from "../lib/api.js";
import { count, dateTime, duration, plural, sentence } from "../lib/format.js";
import { useAction, useLoad } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { Badge } from "../parts/badge.js";
import { confirm } from "../parts/dialog.js";
import { Select } from "../parts/fields.js";
import { Card } from "../parts/layout.js";
import { Empty, Loaded, Notice, Problem } from "../parts/states.js";
import { Table } from "../parts/table.js";
import { Findings } from "./findings.js";

const TONES = { equal: "good", different: "bad", unknown: "warn" };
const ORDER = ["different", "unknown", "equal"];
const REPAIR = {
  title: "Repair the target?",
  text: "Rows that differ are rewritten from the source, missing ones are added, and extra ones are deleted.",
  action: "Repair",
};

export function Verification({ config, comparable }) {
  const route = path`/stream-configs/${config.id}`;
  const list = useLoad(comparable && ((signal) => api.get(`${route}/verifications`, { signal })), [route]);
  const [chosen, setChosen] = useState();
  const action = useAction();
  const running = list.data?.find((each) => each.status === "RUNNING");
  const live = useLoad(running && follow, [running?.id], { every: running && 1000 });

  async function follow(signal) {
    const now = await api.get(path`/verifications/${running.id}`, { signal });
    if (now.status !== "RUNNING") list.reload();
    return now;
  }
  const post = (route, query) =>
    action.run(async () => {
      await api.post(route, undefined, { query });
      setChosen(undefined);
      await list.reload();
    });
  const verify = (repair) => post(`${route}/verify`, { repair, wait: 0 });

  if (!comparable) {
    return html`
      <${Card}>
        <${Empty} title="This stream cannot be verified">
          <p>Verification is for copies between MySQL, MariaDB and PostgreSQL.</p>
        <//>
      <//>
    `;
  }
  function content(all) {
    const shown = all.find((each) => each.id === chosen) ?? all[0];
    const name = (each) =>
      `${dateTime(each.created)}: ${each.repair ? "repair, " : ""}${each.verdict ?? "running"}`;
    return html`
      <div class="row spread">
        ${
          shown
            ? html`
                <${Select}
                  aria-label="Verification"
                  value=${shown.id}
                  options=${all.map((each) => [each.id, name(each)])}
                  onChange=${setChosen}
                />
              `
            : html`
                <p class="muted">
                  Not verified yet. A verification compares every value at both ends, and changes nothing.
                </p>
              `
        }
        <div class="row">
          ${
            !running &&
            shown?.verdict === "different" &&
            html`<button onClick=${async () => (await confirm(REPAIR)) && verify(true)}>Repair</button>`
          }
          <button
            class=${running ? "" : "primary"}
            aria-busy=${action.busy}
            onClick=${() => (running ? post(path`/verifications/${running.id}/stop`) : verify(false))}
          >
            ${running ? "Stop verifying" : "Verify now"}
          </button>
        </div>
      </div>
      <${Problem} error=${action.error} />
      ${shown && html`<${Result} verification=${(shown === running && live.data) || shown} />`}
    `;
  }
  return html`<${Loaded} from=${list}>${content}<//>`;
}

function Result({ verification }) {
  const { status, verdict, activity, error, seconds, notes } = verification;
  const tables = verification.tables.toSorted((a, b) => ORDER.indexOf(a.verdict) - ORDER.indexOf(b.verdict));
  const any = (field) => tables.some((table) => table[field]);
  const figure = (label, field, style = "") => ({
    label,
    class: `number ${style}`,
    sort: (table) => table[field],
    cell: (table) => counted(table, field),
  });
  const columns = [
    { label: "Table", class: "name", sort: (table) => table.table, cell: (table) => table.table },
    {
      label: "Result",
      cell: (table) => html`<${Badge} tone=${TONES[table.verdict]}>${sentence(table.verdict)}<//>`,
    },
    figure("Source rows", "sourceRows", "optional"),
    figure("Target rows", "targetRows", "optional"),
    figure("Missing", "missing"),
    figure("Extra", "extra"),
    figure("Differing", "differing"),
    any("changing") && figure("Changing", "changing"),
    verification.repair && figure("Repaired", "repaired"),
    any("problem") && { label: "Problem", class: "wrap", cell: (table) => table.problem },
  ];
  return html`
    <${Notice} tone=${error ? "bad" : (TONES[verdict] ?? "busy")} title=${headline(verification)}>
      <p>${error ?? (status === "RUNNING" ? activity : `It took ${duration(seconds)}.`)}</p>
      ${notes.map((note) => html`<p>${note}</p>`)}
    <//>
    ${
      tables.length > 0 &&
      html`<${Card}><${Table} label="Verified tables" tall columns=${columns} rows=${tables} /><//>`
    }
    ${tables
      .filter((table) => table.findings.length)
      .map((table) => html`<${Findings} key=${table.table} table=${table} />`)}
  `;
}

/** Where the comparison did not get through, a zero would say that nothing is wrong. */
function counted(table, field) {
  const atLeast = !table.countedAll && ["missing", "extra", "differing"].includes(field);
  if (!table[field] && (atLeast || table.verdict === "unknown")) return count(null);
  return `${count(table[field])}${atLeast ? "+" : ""}`;
}

function headline({ status, verdict, repair, tables }) {
  const alike = tables.filter((table) => table.verdict === verdict);
  const share = `${count(alike.length)} of ${plural(tables.length, "table")}`;
  if (status === "RUNNING") return repair ? "Repairing…" : "Comparing…";
  if (status !== "FINISHED") return `The verification ${status === "STOPPED" ? "was stopped" : "failed"}`;
  if (verdict === "different") return `Different: ${share}`;
  if (verdict === "unknown") return `Could not tell: ${share}`;
  if (tables.some((table) => table.changing)) return "No difference found, but some values kept changing";
  return repair ? "Every value is equal now" : "Every value is equal";
}
