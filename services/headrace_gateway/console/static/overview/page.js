import { api } from "../lib/api.js";
import { useLoad } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { record } from "../lib/trends.js";
import { matches, Search } from "../parts/fields.js";
import { PageHeader } from "../parts/layout.js";
import { Loaded } from "../parts/states.js";
import { Pipelines, Streams } from "./lists.js";
import { Services } from "./services.js";

async function loadOverview(signal) {
  const overview = await api.get("/overview", { signal });
  for (const { stream } of overview.configs.filter((config) => config.stream?.status === "RUNNING")) {
    stream.rate = record(stream.id, stream).rate;
  }
  return overview;
}

export default function Overview() {
  const overview = useLoad(loadOverview, [], { every: 2000 });
  const [search, setSearch] = useState("");
  return html`
    <${PageHeader} title="Overview">
      <${Search} label="Filter by name" value=${search} onChange=${setSearch} />
      <a class="button" href="#/pipelines/new">New pipeline</a>
      <a class="button primary" href="#/streams/new">New stream</a>
    <//>
    <${Loaded} from=${overview}>
      ${({ configs, pipelines, processes, nats }) => html`
        <${Services} processes=${processes} nats=${nats} />
        <${Streams}
          all=${configs}
          shown=${configs.filter((each) => matches(search, each.name, each.target, ...each.sources))}
        />
        <${Pipelines} all=${pipelines} shown=${pipelines.filter((each) => matches(search, each.name))} />
      `}
    <//>
  `;
}
