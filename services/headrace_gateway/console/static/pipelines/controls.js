/** The buttons that steer a pipeline. All but Start ask first. */

import { api } from "../lib/api.js";
import { useAction } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { navigate } from "../lib/router.js";
import { Dialog } from "../parts/dialog.js";
import { Checkbox, SelectField } from "../parts/fields.js";
import { Problem } from "../parts/states.js";
import { hasEnded, pipelinePath } from "./jobs.js";
import { bodyOf, Settings, settingsOf } from "./settings.js";

const STOPS = {
  checkpoint: ["With a last checkpoint", "Commits the sinks. The next start repeats nothing."],
  graceful: ["Once the rows under way have arrived", "The next start goes back to the last checkpoint."],
  immediate: ["At once", "The next start goes back to the last checkpoint."],
  force: [
    "By killing its processes",
    "For a job that hangs. The next start goes back to the last checkpoint.",
  ],
};

/** `action` is the page's, which shows its failure. `reload` gives the page the new state. */
export function Controls({ pipeline, job, action, reload }) {
  const [asked, setAsked] = useState({});
  const route = pipelinePath(pipeline.id);
  const ended = hasEnded(job);
  const resumable = job.state !== "Finished" && !pipeline.preview;
  const questions = [
    resumable && ["Rescale", Rescale],
    resumable && !ended && ["Restart", Restart],
    ended ? ["Delete", Delete] : ["Stop", Stop],
  ].filter(Boolean);
  const start = () => action.run(() => api.patch(route, { stop: "none" }).then(reload));
  const opener = ([label, Question]) =>
    html`<button key=${label} onClick=${() => setAsked({ Question })}>${label}</button>`;
  const starter = html`<button class="primary" aria-busy=${action.busy} onClick=${start}>Start</button>`;
  const about = { pipeline, route, reload, onClose: () => setAsked({}) };

  return html`
    ${questions.map(opener)} ${resumable && ended && starter}
    ${asked.Question && html`<${asked.Question} ...${about} />`}
  `;
}

/** A dialog that stays open until its `work` has succeeded. */
function Ask({ title, label, tone = "primary", work, reload, onClose, children }) {
  const action = useAction();
  return html`
    <${Dialog}
      title=${title}
      actions=${html`<button class=${tone} aria-busy=${action.busy}>${label}</button>`}
      onClose=${onClose}
      onSubmit=${() => action.run(() => work().then(reload).then(onClose))}
    >
      ${children}<${Problem} error=${action.error} />
    <//>
  `;
}

function Rescale({ pipeline, route, ...dialog }) {
  const [settings, setSettings] = useState(settingsOf(pipeline));
  return html`
    <${Ask}
      title="Rescale ${pipeline.name}"
      label="Rescale"
      work=${() => api.patch(route, bodyOf(settings))}
      ...${dialog}
    >
      <p>A running job takes a checkpoint, and then new tasks take over its state. No row is lost.</p>
      <${Settings} value=${settings} onChange=${setSettings} />
    <//>
  `;
}

function Stop({ pipeline, route, ...dialog }) {
  // Whoever stops a job that is stopping already has waited long enough for its checkpoint.
  const [stop, setStop] = useState(pipeline.stop === "none" ? "checkpoint" : "immediate");
  const options = Object.entries(STOPS).map(([mode, [label]]) => [mode, label]);
  return html`
    <${Ask}
      title="Stop ${pipeline.name}?"
      label="Stop"
      tone="danger"
      work=${() => api.patch(route, { stop })}
      ...${dialog}
    >
      <${SelectField}
        label="How"
        hint=${STOPS[stop][1]}
        options=${options}
        value=${stop}
        onChange=${setStop}
      />
      ${
        pipeline.graph.nodes.some((node) => node.operator === "cdc") &&
        html`<p>
          A PostgreSQL source keeps its log until the pipeline goes on or is deleted, which can fill its disk.
        </p>`
      }
    <//>
  `;
}

function Restart({ pipeline, route, ...dialog }) {
  const [force, setForce] = useState(false);
  return html`
    <${Ask}
      title="Restart ${pipeline.name}?"
      label="Restart"
      work=${() => api.post(`${route}/restart`, { force })}
      ...${dialog}
    >
      <p>The job takes a checkpoint and ends, and a new one resumes from there.</p>
      <${Checkbox}
        label="Take none, and go back to the last checkpoint"
        checked=${force}
        onChange=${setForce}
      />
    <//>
  `;
}

function Delete({ pipeline, route, onClose }) {
  const [blocked, setBlocked] = useState(false);
  const [force, setForce] = useState(false);
  async function work() {
    await api.delete(route, { query: { force } }).catch((error) => {
      if (error.status === 503) setBlocked(true);
      throw error;
    });
    navigate("/pipelines");
  }
  return html`
    <${Ask} title="Delete ${pipeline.name}?" label="Delete" tone="danger" work=${work} onClose=${onClose}>
      <p>
        Its script, state and jobs go for good, and so do the slots that it made. What it has written stays.
      </p>
      ${blocked && html`<${Checkbox} label="Delete it all the same" checked=${force} onChange=${setForce} />`}
    <//>
  `;
}
