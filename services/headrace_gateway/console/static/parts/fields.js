/** Labelled form controls. Their `onChange` gets the value, not the event. */

import { html } from "../lib/preact.js";

export function Field({ label, hint, wide, children }) {
  return html`
    <div class="field ${wide ? "wide" : ""}">
      <label>
        <span>${label}</span>
        ${children}
      </label>
      ${hint && html`<p class="hint">${hint}</p>`}
    </div>
  `;
}

/** Further properties go to the `input`. */
export function TextField({ label, hint, wide, value, onChange, ...input }) {
  return html`
    <${Field} label=${label} hint=${hint} wide=${wide}>
      <input
        value=${value ?? ""}
        onInput=${(event) => onChange(event.target.value)}
        autocomplete="off"
        spellcheck=${false}
        ...${input}
      />
    <//>
  `;
}

/** `options` are values, or pairs of a value and its label. */
export function Select({ value, options, onChange, placeholder, ...select }) {
  return html`
    <select value=${value ?? ""} onChange=${(event) => onChange(event.target.value)} ...${select}>
      ${placeholder && html`<option value="" disabled>${placeholder}</option>`}
      ${options
        .map((option) => (Array.isArray(option) ? option : [option, option]))
        .map(([value, label]) => html`<option key=${value} value=${value}>${label}</option>`)}
    </select>
  `;
}

export function SelectField({ label, hint, wide, ...select }) {
  return html`
    <${Field} label=${label} hint=${hint} wide=${wide}><${Select} aria-label=${label} ...${select} /><//>
  `;
}

export function Checkbox({ label, onChange, ...input }) {
  return html`
    <label class="check">
      <input type="checkbox" onChange=${(event) => onChange(event.target.checked)} ...${input} />
      <span>${label}</span>
    </label>
  `;
}

export function Search({ label, value, onChange }) {
  return html`
    <input
      type="search"
      aria-label=${label}
      placeholder=${label}
      value=${value}
      onInput=${(event) => onChange(event.target.value)}
      onKeyDown=${(event) => event.key === "Enter" && event.preventDefault()}
    />
  `;
}

/** Whether any of `texts` holds what was typed into a `Search`. */
export function matches(search, ...texts) {
  const wanted = search.trim().toLowerCase();
  return texts.some((text) => text?.toLowerCase().includes(wanted));
}
