import { html } from "../lib/preact.js";
import { PageHeader } from "../parts/layout.js";

export default function Pipelines() {
  return html`<${PageHeader} title="Pipelines" />`;
}
