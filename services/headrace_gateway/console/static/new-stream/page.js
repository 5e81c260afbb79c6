import { loadConnections } from "../connections/kinds.js";
import { useLoad } from "../lib/hooks.js";
import { html, useEffect, useRef, useState } from "../lib/preact.js";
import { loadSchemas } from "../lib/schemas.js";
import { PageHeader } from "../parts/layout.js";
import { Loaded } from "../parts/states.js";
import { BLANK } from "./draft.js";
import { ReviewStep } from "./review-step.js";
import { SourceStep } from "./source-step.js";
import { TargetStep } from "./target-step.js";

const STEPS = [
  { label: "Source and tables", Step: SourceStep },
  { label: "Mode and target", Step: TargetStep },
  { label: "Check and start", Step: ReviewStep },
];

export default function NewStream() {
  const needs = useLoad((signal) => Promise.all([loadConnections(signal), loadSchemas()]), []);
  const [draft, setDraft] = useState(BLANK);
  const [at, setAt] = useState(0);
  const current = useRef();
  // The button that was pressed is gone, so the keyboard starts again from the top of the new step.
  useEffect(() => void (draft !== BLANK && current.current.focus()), [at]);
  const { Step } = STEPS[at];
  return html`
    <div class="stack wizard">
      <${PageHeader} title="New stream" />
      <ol class="steps">
        ${STEPS.map(({ label }, index) =>
          index < at
            ? html`<li class="passed"><button onClick=${() => setAt(index)}>${label}</button></li>`
            : index === at
              ? html`<li aria-current="step" tabindex="-1" ref=${(item) => item && (current.current = item)}>
                  ${label}
                </li>`
              : html`<li>${label}</li>`,
        )}
      </ol>
      <${Loaded} from=${needs}>
        ${([connections, schemaOf]) => html`
          <${Step}
            draft=${draft}
            change=${(changes) => setDraft((before) => ({ ...before, ...changes }))}
            connections=${connections}
            reloadConnections=${needs.reload}
            schemaOf=${schemaOf}
            onBack=${() => setAt(at - 1)}
            onNext=${() => setAt(at + 1)}
          />
        `}
      <//>
    </div>
  `;
}
