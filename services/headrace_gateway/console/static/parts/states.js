/** What stands in for content that is on its way, absent or broken. */

import { html } from "../lib/preact.js";

export function Loading({ children = "Loading…" }) {
  return html`<p class="loading" role="status">${children}</p>`;
}

export function Empty({ title, children }) {
  return html`<div class="empty"><strong>${title}</strong>${children}</div>`;
}

/** `tone` is good, busy, warn, bad or idle. */
export function Notice({ tone = "idle", title, children }) {
  return html`
    <div class="notice ${tone}" role=${tone === "bad" ? "alert" : "status"}>
      ${title && html`<strong>${title}</strong>`}${children}
    </div>
  `;
}

/** An `Error` or a text, with its remedy. Nothing if there is none. */
export function Problem({ error, title, retry }) {
  if (!error) return null;
  return html`
    <${Notice} tone="bad" title=${title}>
      <p>${error.message ?? error}</p>
      ${retry && html`<button type="button" onClick=${retry}>Try again</button>`}
    <//>
  `;
}

/** Takes a result of `useLoad`, and calls its child with the data once that is there. */
export function Loaded({ from: { data, error, reload }, children }) {
  if (data === undefined) {
    return error ? html`<${Problem} error=${error} retry=${reload} />` : html`<${Loading} />`;
  }
  // The banner already tells of a gateway that does not answer.
  return html`${error?.status !== 0 && html`<${Problem} error=${error} />`}${children(data)}`;
}
