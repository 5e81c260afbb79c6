/** Form fields made from one of the API's schemas. A blank one is not sent, so its default counts. */

import { sentence } from "../lib/format.js";
import { html } from "../lib/preact.js";
import { atPath, fieldsOf, withPath } from "../lib/schemas.js";
import { Checkbox, Field, SelectField, TextField } from "./fields.js";

const SPELLINGS = { csv: "CSV", jsonl: "JSON Lines", dmy: "Day first", mdy: "Month first" };
const choiceName = (choice) => SPELLINGS[choice] ?? (/^[a-z_]+$/.test(choice) ? sentence(choice) : choice);

/**
 * `looks` has what a schema cannot say, by dotted path: `label`, `hint`, `placeholder`, `lines`, `hidden`,
 * and names for its `choices`.
 * `only` or `except` list the paths to show.
 */
export function SchemaFields({ schema, value, onChange, looks = {}, only, except = [] }) {
  const all = fieldsOf(schema).filter(({ path }) => !except.includes(path) && !looks[path]?.hidden);
  const shown = only ? only.flatMap((path) => all.filter((field) => field.path === path)) : all;
  return shown.map(
    (field) => html`
      <${SchemaField}
        key=${field.path}
        ...${field}
        ...${looks[field.path]}
        value=${atPath(value, field.path)}
        onChange=${(inner) => onChange(withPath(value, field.path, inner === "" ? undefined : inner))}
      />
    `,
  );
}

function SchemaField({
  name,
  schema,
  label = sentence(name),
  hint,
  placeholder,
  lines,
  choices,
  required,
  value,
  onChange,
}) {
  const common = { label, hint, value, required, onChange };
  if (schema.type === "boolean") {
    return html`<${Checkbox} label=${label} checked=${value ?? schema.default} onChange=${onChange} />`;
  }
  if (schema.enum) {
    const named = schema.enum
      .filter(Boolean)
      .map((choice) => [choice, choices?.[choice] ?? choiceName(choice)]);
    const options = schema.default || required ? named : [["", placeholder ?? "Default"], ...named];
    return html`<${SelectField} ...${common} value=${value ?? schema.default} options=${options} />`;
  }
  if (schema.type === "array" || lines) {
    const isList = schema.type === "array";
    const take = (text) => onChange(isList && text ? text.split("\n").filter(Boolean) : text);
    return html`
      <${Field} label=${label} hint=${hint ?? (isList && "One on each line.")} wide>
        <textarea
          rows="3"
          spellcheck=${false}
          placeholder=${placeholder}
          defaultValue=${(isList ? value?.join("\n") : value) ?? ""}
          onInput=${(event) => take(event.target.value)}
        ></textarea>
      <//>
    `;
  }
  const shownDefault = placeholder ?? (schema.default || undefined);
  if (schema.type === "integer") {
    const take = (text) => onChange(text && Number(text));
    const range = { min: schema.minimum, max: schema.maximum };
    return html`
      <${TextField} ...${common} ...${range} type="number" placeholder=${shownDefault} onChange=${take} />
    `;
  }
  const secret = schema.format === "password" && { type: "password", autocomplete: "new-password" };
  return html`<${TextField} ...${common} ...${secret} placeholder=${shownDefault} />`;
}
