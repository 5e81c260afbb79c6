import { html } from "../lib/preact.js";
import { PageHeader } from "../parts/layout.js";

export default function Overview() {
  return html`<${PageHeader} title="Overview" />`;
}
