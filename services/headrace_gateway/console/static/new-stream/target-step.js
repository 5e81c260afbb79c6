import { KINDS } from "../connections/kinds.js";
import { html, useRef } from "../lib/preact.js";
import { withPath } from "../lib/schemas.js";
import { Checkbox, TextField } from "../parts/fields.js";
import { Card } from "../parts/layout.js";
import { SchemaFields } from "../parts/schema-fields.js";
import { Problem } from "../parts/states.js";
import { defaultName, isDatabase, targetVariant } from "./draft.js";
import { ConnectionPicker, DatabasePicker, useDatabases } from "./pickers.js";
import { MAIN_FIELDS, RULE_LOOKS, targetLooks } from "./target-looks.js";

const MODES = [
  { mode: "load", label: "Copy once", text: "Copies the rows that are there now, and ends." },
  { mode: "cdc", label: "Keep in sync", text: "Also follows every later change, from the source's log." },
];

export function TargetStep({ draft, change, schemaOf, onBack, onNext, ...connections }) {
  const { target } = draft;
  const form = useRef();
  function pick(target) {
    const first = { db: { database: target.spec.database?.database || undefined }, snowflake: {} };
    change({ target, writing: first[targetVariant(target)] ?? { fileFormat: "parquet" } });
  }
  function submit(event) {
    event.preventDefault();
    onNext();
  }
  return html`
    <${Card} title="Mode" padded><${Mode} draft=${draft} change=${change} /><//>
    <${Card} title="Target" padded>
      <div class="columns">
        <${ConnectionPicker}
          label="Target connection"
          kinds=${Object.keys(KINDS)}
          value=${target}
          onChange=${pick}
          ...${connections}
        />
      </div>
      ${
        target &&
        html`
          <form key=${target.id} ref=${form} class="stack" onSubmit=${submit}>
            <${Settings} draft=${draft} change=${change} schemaOf=${schemaOf} />
          </form>
        `
      }
    <//>
    <div class="row wizard-buttons">
      <button onClick=${onBack}>Back</button>
      <button class="primary" disabled=${!target} onClick=${() => form.current.requestSubmit()}>Check</button>
    </div>
  `;
}

function Mode({ draft, change }) {
  const hasLog = isDatabase(draft.source);
  // A sync always upserts, so a write mode that was chosen for a copy would be refused.
  const choose = (mode) => change({ mode, writing: withPath(draft.writing, "writeMode", undefined) });
  return html`
    <div class="columns" role="radiogroup" aria-label="Mode">
      ${MODES.map(({ mode, label, text }) => {
        const possible = hasLog || mode === "load";
        return html`
          <label class="choice">
            <input
              type="radio"
              name="mode"
              checked=${draft.mode === mode}
              disabled=${!possible}
              onChange=${() => choose(mode)}
            />
            <strong>${label}</strong>
            <span class="muted">${possible ? text : "Files have no log to follow."}</span>
          </label>
        `;
      })}
    </div>
    ${
      draft.mode === "cdc" &&
      html`<${Checkbox}
        label="First copy the rows that are there"
        checked=${draft.snapshot}
        onChange=${(snapshot) => change({ snapshot })}
      />`
    }
  `;
}

function Settings({ draft, change, schemaOf }) {
  const { target, writing } = draft;
  const databases = useDatabases(target);
  const spec = {
    schema: schemaOf("TargetSpec").properties[targetVariant(target)],
    looks: targetLooks(draft),
    value: writing,
    onChange: (writing) => change({ writing }),
  };
  const rules = Object.keys(RULE_LOOKS).filter((rule) => draft.mode === "cdc" || rule !== "onSchemaChange");
  return html`
    <div class="fields">
      ${
        isDatabase(target) &&
        html`<${DatabasePicker}
          databases=${databases}
          value=${writing?.database}
          onChange=${(database) => spec.onChange({ ...writing, database })}
        />`
      }
      <${SchemaFields} ...${spec} only=${MAIN_FIELDS} />
      <${TextField}
        label="Name of the stream"
        placeholder=${defaultName(draft)}
        value=${draft.name}
        onChange=${(name) => change({ name })}
      />
    </div>
    <${Problem} error=${databases.error} retry=${databases.reload} />
    <details>
      <summary>More options</summary>
      <div class="stack">
        <div class="fields">
          <${SchemaFields}
            schema=${schemaOf("ConfigBody")}
            only=${rules}
            looks=${RULE_LOOKS}
            value=${draft.rules}
            onChange=${(rules) => change({ rules })}
          />
        </div>
        <div class="fields"><${SchemaFields} ...${spec} except=${MAIN_FIELDS} /></div>
      </div>
    </details>
  `;
}
