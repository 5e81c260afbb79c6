/** Makes a pipeline of the editor's script. */

import { api } from "../lib/api.js";
import { useAction } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { navigate } from "../lib/router.js";
import { Dialog } from "../parts/dialog.js";
import { Checkbox, TextField } from "../parts/fields.js";
import { Problem } from "../parts/states.js";
import { saveDraft } from "./draft.js";
import { pipelinePath } from "./jobs.js";
import { bodyOf, DEFAULTS, Settings } from "./settings.js";

export function StartDialog({ query, onClose }) {
  const [name, setName] = useState("");
  const [settings, setSettings] = useState(DEFAULTS);
  const [shown, setShown] = useState(false);
  const action = useAction();

  async function start() {
    const { id } = await api.post("/pipelines", { name, query, preview_sinks: shown, ...bodyOf(settings) });
    saveDraft("");
    navigate(pipelinePath(id));
  }

  return html`
    <${Dialog}
      title="Start the pipeline"
      actions=${html`<button class="primary" aria-busy=${action.busy}>Start</button>`}
      onClose=${onClose}
      onSubmit=${() => action.run(start)}
    >
      <${TextField} label="Name" required maxlength="255" value=${name} onChange=${setName} />
      <${Settings} value=${settings} onChange=${setSettings} />
      <${Checkbox} label="Show what it writes in an Output tab" checked=${shown} onChange=${setShown} />
      <${Problem} error=${action.error} />
    <//>
  `;
}
