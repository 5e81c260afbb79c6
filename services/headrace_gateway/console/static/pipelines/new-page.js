/** The editor, with its preview. */

import { useAction } from "../lib/hooks.js";
import { html, useEffect, useRef, useState } from "../lib/preact.js";
import { State } from "../parts/badge.js";
import { Card, PageHeader } from "../parts/layout.js";
import { Empty, Loading, Notice, Problem } from "../parts/states.js";
import { useCheck, Verdict } from "./checking.js";
import { savedDraft, saveDraft } from "./draft.js";
import { hasEnded } from "./jobs.js";
import { Output } from "./output.js";
import { usePreview } from "./previewing.js";
import { Shelf } from "./shelf.js";
import { SqlEditor } from "./sql-editor.js";
import { StartDialog } from "./start-dialog.js";

const SHORTCUT = /Mac/.test(navigator.platform) ? "⌘ Enter" : "Ctrl Enter";

export default function NewPipeline() {
  const [draft, setDraft] = useState(() => ({ text: savedDraft(), inString: false }));
  const [starting, setStarting] = useState(false);
  const editor = useRef();
  const check = useCheck(draft);
  const preview = usePreview();
  const action = useAction();
  const empty = !draft.text.trim();

  useEffect(() => editor.current.mark(check.fault), [check.fault]);

  function edit(next) {
    saveDraft(next.text);
    setDraft(next);
  }
  function run() {
    const { text } = editor.current;
    if (text.trim()) action.run(() => preview.start(text));
  }

  return html`
    <${PageHeader} title="New pipeline" subtitle="Write a script, see what it gives, and then start it.">
      <button disabled=${empty} aria-busy=${action.busy} onClick=${run}>
        Preview<kbd aria-hidden="true">${SHORTCUT}</kbd>
      </button>
      <button class="primary" disabled=${empty} onClick=${() => setStarting(true)}>Start…</button>
    <//>
    <div class="workbench">
      <section class="card script" aria-label="Script">
        <${SqlEditor} control=${editor} text=${draft.text} onChange=${edit} onRun=${run} />
        <footer role="status">
          <${Verdict} draft=${draft} check=${check} onGoTo=${(fault) => editor.current.goTo(fault)} />
        </footer>
      </section>
      <${Preview} preview=${preview} text=${draft.text} action=${action} />
      <${Shelf} editor=${editor} />
    </div>
    ${starting && html`<${StartDialog} query=${draft.text} onClose=${() => setStarting(false)} />`}
  `;
}

function Preview({ preview: { query, job, warnings, error, end }, text, action }) {
  const current = !action.busy && !action.error && job;
  const controls =
    current &&
    html`
      ${query !== text && html`<span class="hint">Of an earlier script</span>`}
      <${State} state=${job.state} />
      ${!hasEnded(job) && html`<button class="small" onClick=${end}>Stop the preview</button>`}
    `;

  function content() {
    if (action.error) return html`<${Problem} title="The preview cannot start" error=${action.error} />`;
    if (current) {
      return html`
        <${Problem} title="The preview has failed" error=${hasEnded(job) && job.failure_message} />
        ${warnings.map(({ message, details }) => html`<${Notice} tone="warn">${message} ${details}<//>`)}
        <${Output} job=${job} />
      `;
    }
    if (error) return html`<${Problem} error=${error} />`;
    if (query || action.busy) return html`<${Loading}>Waiting for the job…<//>`;
    return html`
      <${Empty} title="Nothing has been previewed yet">
        <p>A preview runs the script for up to a minute and shows its rows here. It writes to no sink.</p>
      <//>
    `;
  }
  return html`<${Card} title="Preview" actions=${controls}>${content()}<//>`;
}
