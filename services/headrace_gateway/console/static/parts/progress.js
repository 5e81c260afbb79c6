import { html } from "../lib/preact.js";

/** `share` is from 0 to 1. It is rounded down, so that 100% means done. */
export function Progress({ label, share }) {
  return html`
    <span class="progress">
      <progress aria-label=${label} value=${share}></progress><span>${Math.floor(share * 100)}%</span>
    </span>
  `;
}
