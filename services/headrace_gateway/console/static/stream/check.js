import { api, path } from "../lib/api.js";
import { useLoad } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { Loaded } from "../parts/states.js";
import { CheckReport } from "./check-report.js";

export function Check({ config }) {
  const [attempt, setAttempt] = useState(0);
  const check = useLoad(
    (signal) => api.post(path`/stream-configs/${config.id}/check`, undefined, { signal }),
    [attempt],
  );
  return html`
    <div class="row spread">
      <p class="muted">What the next start would do. A check changes nothing.</p>
      <button onClick=${() => setAttempt(attempt + 1)}>Check again</button>
    </div>
    <${Loaded} from=${check}>${(report) => html`<${CheckReport} report=${report} />`}<//>
  `;
}
