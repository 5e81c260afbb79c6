/** The pieces that pages are laid out with. */

import { useTitle } from "../lib/hooks.js";
import { html, useId } from "../lib/preact.js";

/** The children are the page's actions. */
export function PageHeader({ title, badge, subtitle, children }) {
  useTitle(title);
  return html`
    <header class="page-header">
      <div>
        <div class="row">
          <h1>${title}</h1>
          ${badge}
        </div>
        ${subtitle && html`<p class="muted">${subtitle}</p>`}
      </div>
      <div class="row">${children}</div>
    </header>
  `;
}

/** A table fills a card to its edges; other content wants `padded`. */
export function Card({ title, actions, padded, children }) {
  const id = useId();
  return html`
    <section class="card" aria-labelledby=${title && id}>
      ${
        (title || actions) &&
        html`<header>
          ${title && html`<h2 id=${id}>${title}</h2>`}
          <div class="row">${actions}</div>
        </header>`
      }
      ${padded ? html`<div class="padded stack">${children}</div>` : children}
    </section>
  `;
}

/** A row of headline numbers: `items` are `{label, value, note}`, and falsy ones are left out. */
export function Figures({ items }) {
  return html`
    <dl class="figures card">
      ${items.filter(Boolean).map(
        ({ label, value, note }) =>
          html`<div key=${label}>
            <dt>${label}</dt>
            <dd>${value}${note && html`<small>${note}</small>`}</dd>
          </div>`,
      )}
    </dl>
  `;
}

/** `tabs` are `{id, label, count}`, and the children are the current one's content. */
export function Tabs({ label, tabs, current, onChange, children }) {
  const id = useId();
  function move(event) {
    const at = tabs.findIndex((tab) => tab.id === current);
    const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: -1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    const button = event.currentTarget.children[(next + tabs.length) % tabs.length];
    button.focus();
    button.click();
  }
  return html`
    <div class="tabs" role="tablist" aria-label=${label} onKeyDown=${move}>
      ${tabs.map(
        (tab) => html`
          <button
            key=${tab.id}
            type="button"
            role="tab"
            id="${id}-${tab.id}"
            aria-selected=${tab.id === current}
            tabindex=${tab.id === current ? 0 : -1}
            onClick=${() => onChange(tab.id)}
          >
            ${tab.label}${tab.count ? html`<span class="count">${tab.count}</span>` : null}
          </button>
        `,
      )}
    </div>
    <div class="stack" role="tabpanel" aria-labelledby="${id}-${current}">${children}</div>
  `;
}
