/** Light or dark: the system's choice, until the user makes another. */

import { html } from "../lib/preact.js";
import { shared, useShared } from "../lib/shared.js";

const ITEM = "headrace.theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (prefersDark.matches ? "dark" : "light");

export const theme = shared(systemTheme());

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(ITEM) ?? systemTheme();
  theme.set(document.documentElement.dataset.theme);
}
prefersDark.addEventListener("change", applyTheme);

export function ThemeButton() {
  const other = useShared(theme) === "dark" ? "light" : "dark";
  function turn() {
    if (other === systemTheme()) localStorage.removeItem(ITEM);
    else localStorage.setItem(ITEM, other);
    applyTheme();
  }
  const label = `Use the ${other} theme`;
  return html`
    <button class="quiet icon" aria-label=${label} title=${label} onClick=${turn}>
      <svg viewBox="0 0 16 16" aria-hidden="true">
        <circle cx="8" cy="8" r="6" fill="none" stroke="currentColor" stroke-width="1.5" />
        <path d="M8 2a6 6 0 0 1 0 12z" fill="currentColor" />
      </svg>
    </button>
  `;
}
