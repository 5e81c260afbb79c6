/** A job's output, as tables that change while it runs. */

import { readEvents } from "../lib/api.js";
import { count, plural } from "../lib/format.js";
import { html, useEffect, useLayoutEffect, useRef, useState } from "../lib/preact.js";
import { Empty, Loading, Notice, Problem } from "../parts/states.js";
import { Table, Value } from "../parts/table.js";
import { jobPath } from "./jobs.js";
import { Results } from "./results.js";

const DRAW_MS = 250;
const RETRY_MS = 2000;
const NUMBER = /^-?\d+(\.\d+)?(e[-+]?\d+)?$/i;

const DOUBTS = {
  gap: "Rows may be missing or out of date here, since only the last 10,000 rows or changes are kept.",
  withdrawn: "A recovery has taken back rows that were shown. Some may be here twice.",
};

export function Output({ job }) {
  const { tables, doubts, ended, error } = useOutput(jobPath(job));
  if (error) return html`<${Problem} error=${error} />`;
  if (!tables.length && ended) return html`<${Empty} title="No rows came" />`;
  if (!tables.length && job.state !== "Running") return html`<${Loading}>Waiting for the job…<//>`;
  if (!tables.length) return html`<${Loading}>Waiting for rows. A window gives them only when it closes.<//>`;
  return html`
    ${doubts.map((doubt) => html`<${Notice} tone="warn">${doubt}<//>`)}
    ${tables.map((table, index) => html`<${Rows} key=${index} table=${table} />`)}
  `;
}

function useOutput(route) {
  const [output, setOutput] = useState({});
  useEffect(() => {
    const controller = new AbortController();
    let drawing, retry;

    async function follow() {
      // The gateway begins each response with the rows that it still has, so each has its own tables.
      const [results, comments] = [new Results(), new Set()];
      function draw() {
        drawing = undefined;
        const doubts = [...comments].flatMap((comment) => DOUBTS[comment] ?? []);
        setOutput({ route, tables: results.tables, doubts, ended: comments.has("end") });
      }
      const drawSoon = () => (drawing ??= setTimeout(draw, DRAW_MS));
      try {
        await readEvents(`${route}/output`, {
          signal: controller.signal,
          onEvent: ({ data }) => (results.add(JSON.parse(data)), drawSoon()),
          onComment: (comment) => (comments.add(comment), drawSoon()),
        });
      } catch (error) {
        if (error.status >= 400 && error.status < 500) return setOutput({ route, error });
      }
      if (!comments.has("end") && !controller.signal.aborted) retry = setTimeout(follow, RETRY_MS);
    }

    follow();
    return () => {
      controller.abort();
      [drawing, retry].forEach(clearTimeout);
    };
  }, [route]);
  return output.route === route ? output : { tables: [] };
}

function Rows({ table }) {
  const { rows, total, updating } = table;
  const box = useRef();
  const atEnd = useRef(true);

  // New rows stay in view, unless the user has scrolled up to read.
  function noteScroll({ target }) {
    atEnd.current = target.scrollHeight - target.scrollTop - target.clientHeight < 4;
  }
  useLayoutEffect(() => {
    const scroller = box.current.firstElementChild;
    if (atEnd.current && !updating) scroller.scrollTop = scroller.scrollHeight;
  });

  const columns = table.columns.map((label, at) => ({
    label,
    class: rows.every(({ cells }) => NUMBER.test(cells[at] ?? "0")) ? "number" : "",
    cell: ({ cells }) => html`<${Value} value=${cells[at]} />`,
  }));
  const shown = total > rows.length ? `${updating ? "" : "The last "}${count(rows.length)} of ` : "";
  return html`
    <div ref=${box} class="output" onScrollCapture=${noteScroll}>
      <${Table} label="Output" columns=${columns} rows=${rows} rowKey=${(row) => row.id} />
      <p class="hint">${shown}${plural(total, "row")}${updating && ", updated in place"}</p>
    </div>
  `;
}
