import { App } from "./app.js";
import { html, render } from "./lib/preact.js";
import { takeKeyFromLink } from "./lib/session.js";
import { applyTheme } from "./parts/theme.js";

takeKeyFromLink();
addEventListener("hashchange", takeKeyFromLink);
applyTheme();
render(html`<${App} />`, document.body);
