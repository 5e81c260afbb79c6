/** The frame around every page. */

import { api, reachable } from "./lib/api.js";
import { NUMBERS_ARE_EXACT } from "./lib/exact.js";
import { overdue, useLoad } from "./lib/hooks.js";
import { html, useEffect, useRef } from "./lib/preact.js";
import { usePath } from "./lib/router.js";
import { apiKey, signOut } from "./lib/session.js";
import { useShared } from "./lib/shared.js";
import { Confirmation } from "./parts/dialog.js";
import { ThemeButton } from "./parts/theme.js";
import { Routes } from "./routes.js";
import { SignIn } from "./sign-in.js";

const SECTIONS = [
  { label: "Overview", href: "#/", paths: /^\/($|streams)/ },
  { label: "Pipelines", href: "#/pipelines", paths: /^\/pipelines/ },
  { label: "Connections", href: "#/connections", paths: /^\/connections/ },
];

export function App() {
  const key = useShared(apiKey);
  const online = useShared(reachable);
  const slow = useShared(overdue) > 0;
  const path = usePath();
  const main = useRef();
  // Also on a page that polls nothing, the banner must go once the gateway is back.
  useLoad(key && !online && ((signal) => api.get("/health", { signal })), [key, online]);
  const shownPath = useRef(path);
  // As when a document loads, a new page begins at its top, for the eye and for the keyboard.
  useEffect(() => {
    if (shownPath.current === path) return;
    shownPath.current = path;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [path]);
  if (!key) return html`<${SignIn} />`;
  return html`
    <button class="skip" onClick=${() => main.current.focus()}>Skip to the content</button>
    <header class="bar">
      <a class="brand" href="#/"><img src="console/icon.svg" alt="" /><span>Headrace</span></a>
      <nav aria-label="Sections">
        ${SECTIONS.map(
          ({ label, href, paths }) =>
            html`<a href=${href} aria-current=${paths.test(path) ? "page" : undefined}>${label}</a>`,
        )}
      </nav>
      <${ThemeButton} />
      <button class="quiet" onClick=${() => signOut()}>Sign out</button>
    </header>
    <div class="banner" role="status">
      ${!online && "Headrace cannot be reached, so what you see may be out of date. Trying again…"}
      ${online && slow && "Headrace is slow to answer, so what you see may be out of date. Still waiting…"}
      ${!NUMBERS_ARE_EXACT && "This browser rounds long numbers. Update it to see your data exactly."}
    </div>
    <main ref=${main} tabindex="-1" class=${online && !slow ? "" : "stale"}><${Routes} path=${path} /></main>
    <${Confirmation} />
  `;
}
