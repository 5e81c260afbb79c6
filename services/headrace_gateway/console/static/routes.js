/** Which page each address shows. A page's modules load when it is first visited. */

import { useLoad } from "./lib/hooks.js";
import { html } from "./lib/preact.js";
import { Empty, Loading, Problem } from "./parts/states.js";

/** A module's default export is its page, and gets the pattern's named groups as properties. */
const ROUTES = [
  [/^\/$/, () => import("./overview/page.js")],
  [/^\/pipelines$/, () => import("./pipelines/list-page.js")],
  [/^\/pipelines\/new$/, () => import("./pipelines/new-page.js")],
  [/^\/pipelines\/(?<id>[\w-]+)$/, () => import("./pipelines/pipeline-page.js")],
  [/^\/streams\/new$/, () => import("./new-stream/page.js")],
  [/^\/streams\/(?<id>[\w-]+)$/, () => import("./stream/page.js")],
  [/^\/connections$/, () => import("./connections/page.js")],
];

export function Routes({ path }) {
  const [pattern, load] = ROUTES.find(([pattern]) => pattern.test(path)) ?? [];
  const { data: module, error } = useLoad(load, [load]);
  if (!load) {
    return html`<${Empty} title="There is no such page"><a href="#/">Go to the overview</a><//>`;
  }
  if (error) {
    const text = "This page could not be loaded. Check that Headrace runs, and reload.";
    return html`<${Problem} error=${text} retry=${() => location.reload()} />`;
  }
  if (!module) return html`<${Loading} />`;
  const groups = path.match(pattern).groups ?? {};
  return html`<${module.default} key=${groups.id} ...${groups} />`;
}
