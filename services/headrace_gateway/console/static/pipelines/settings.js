/** The fields for what can be set both when a pipeline starts and while it runs. */

import { html } from "../lib/preact.js";
import { TextField } from "../parts/fields.js";

export const DEFAULTS = { parallelism: 1, seconds: 30 };

export const settingsOf = (pipeline) => ({
  parallelism: pipeline.parallelism,
  seconds: pipeline.checkpoint_interval_micros / 1e6,
});

export const bodyOf = ({ parallelism, seconds }) => ({
  parallelism: Number(parallelism),
  checkpoint_interval_micros: Math.round(seconds * 1e6),
});

export function Settings({ value, onChange }) {
  return html`
    <${TextField}
      label="Parallelism"
      hint="How many tasks share each operator, up to 64."
      type="number"
      min="1"
      max="64"
      required
      value=${value.parallelism}
      onChange=${(parallelism) => onChange({ ...value, parallelism })}
    />
    <${TextField}
      label="Seconds between checkpoints"
      hint="Most sinks show their rows at each checkpoint."
      type="number"
      min="1"
      max="86400"
      step="any"
      required
      value=${value.seconds}
      onChange=${(seconds) => onChange({ ...value, seconds })}
    />
  `;
}
