/** A stream's configuration as the API has it, so that every field can be read and changed. */

import { api, path } from "../lib/api.js";
import { parseExact } from "../lib/exact.js";
import { useAction } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { isActive } from "../lib/streams.js";
import { Dialog } from "../parts/dialog.js";
import { Field } from "../parts/fields.js";
import { Card } from "../parts/layout.js";
import { Problem } from "../parts/states.js";

export function Configuration({ config, stats, reloadSetup }) {
  const [editing, setEditing] = useState(false);
  const { id, created, ...settings } = config;
  const text = JSON.stringify(settings, null, 2);
  const active = isActive(stats?.status);
  const close = () => setEditing(false);
  // Saving an old copy would undo what was changed elsewhere.
  const edit = () => reloadSetup().then(() => setEditing(true));
  return html`
    <div class="row spread">
      <p class="muted">Its ID is <code>${id}</code>.${active && " Stop the stream to change it."}</p>
      <button disabled=${active} onClick=${edit}>Edit</button>
    </div>
    <${Card}><pre class="scroll tall listing" tabindex="0">${text}</pre><//>
    ${editing && html`<${Editor} id=${id} saved=${text} onSaved=${reloadSetup} onClose=${close} />`}
  `;
}

function Editor({ id, saved, onSaved, onClose }) {
  const [text, setText] = useState(saved);
  const action = useAction();
  const save = () =>
    action.run(async () => {
      await api.put(path`/stream-configs/${id}`, parseExact(text));
      await onSaved();
      onClose();
    });
  const problem = html`<${Problem} error=${action.error} />`;
  const button = html`<button class="primary" aria-busy=${action.busy}>Save</button>`;
  return html`
    <${Dialog}
      title="Change the configuration"
      wide
      outcome=${problem}
      actions=${button}
      onClose=${onClose}
      onSubmit=${save}
    >
      <${Field} label="JSON" hint="It has the fields of the API's stream configurations.">
        <textarea
          rows="20"
          spellcheck=${false}
          value=${text}
          onInput=${(event) => setText(event.target.value)}
        ></textarea>
      <//>
    <//>
  `;
}
