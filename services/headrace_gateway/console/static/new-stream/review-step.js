import { api, path } from "../lib/api.js";
import { useAction, useLoad } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { navigate } from "../lib/router.js";
import { CheckReport } from "../stream/check-report.js";
import { confirmLosses, startProblems } from "../stream/starting.js";
import { Loading, Problem } from "../parts/states.js";
import { configOf } from "./draft.js";

export function ReviewStep({ draft, onBack }) {
  const config = configOf(draft);
  const [attempt, setAttempt] = useState(0);
  const ask = (signal) => api.post("/check", { config }, { signal });
  const check = useLoad(ask, [attempt]);
  const [saving, starting] = [useAction(), useAction()];
  const busy = saving.busy || starting.busy;
  const report = check.data;

  const save = () =>
    saving.run(async () => navigate(`/streams/${(await api.post("/stream-configs", config)).id}`));
  const start = () =>
    starting.run(async () => {
      if (!(await confirmLosses(config, ask))) return;
      const { id } = await api.post("/stream-configs", config);
      // It is saved either way, so its own page tells why it did not start.
      await api.post(path`/stream-configs/${id}/start`).catch((error) => startProblems.set(id, error));
      navigate(`/streams/${id}`);
    });

  return html`
    ${
      !report &&
      !check.error &&
      html`
        <div class="card">
          <${Loading}>Asking both ends. Nothing is changed yet…<//>
        </div>
      `
    }
    <${Problem} title="The check could not be made" error=${check.error} />
    ${report && html`<${CheckReport} report=${report} />`}
    <${Problem} error=${saving.error ?? starting.error} />
    <div class="row wizard-buttons">
      <button disabled=${busy} onClick=${onBack}>Back</button>
      <button disabled=${!report && !check.error} onClick=${() => setAttempt(attempt + 1)}>
        Check again
      </button>
      <button disabled=${!report || busy} aria-busy=${saving.busy} onClick=${save}>Save only</button>
      <button
        class="primary"
        disabled=${!report?.ok || saving.busy}
        aria-busy=${starting.busy}
        onClick=${start}
      >
        Start
      </button>
    </div>
  `;
}
