import { api, path } from "../lib/api.js";
import { useLoad } from "../lib/hooks.js";
import { html, useEffect } from "../lib/preact.js";
import { Card } from "../parts/layout.js";
import { SchemaFields } from "../parts/schema-fields.js";
import { Empty, Loaded, Problem } from "../parts/states.js";
import { BLANK, isDatabase, variantOf } from "./draft.js";
import { ConnectionPicker, DatabasePicker, useDatabases } from "./pickers.js";
import { TablePicker } from "./table-picker.js";

const KINDS = ["postgresql", "mysql", "files", "s3"];
const NO_TABLES = { tables: BLANK.tables, ticked: BLANK.ticked };
const MAIN_FIELDS = ["basePath", "bucket", "fileFormat", "paths", "prefixes", "objects"];
const LOOKS = {
  basePath: { label: "Subfolder" },
  bucket: { placeholder: "The connection's" },
  fileFormat: { placeholder: "By each file's name" },
  paths: { hint: "One file or folder on each line, each for a table. With none, everything is read." },
  prefixes: { hint: "One on each line, ending in /. Each makes a table." },
  "format.csv.delimiter": { placeholder: "Detected" },
  "format.csv.header": { label: "The first row names the columns" },
};

export function SourceStep({ draft, change, schemaOf, onNext, ...connections }) {
  const { source, database } = draft;
  const databases = useDatabases(source);
  const ready = source && (!isDatabase(source) || draft.ticked.size > 0);

  function pick(source) {
    const mode = isDatabase(source) ? draft.mode : "load";
    change({
      source,
      mode,
      database: source.spec.database?.database ?? "",
      reading: undefined,
      ...NO_TABLES,
    });
  }
  return html`
    <${Card} title="Source" padded>
      <div class="columns">
        <${ConnectionPicker}
          label="Source connection"
          kinds=${KINDS}
          value=${source}
          onChange=${pick}
          ...${connections}
        />
        ${
          source &&
          isDatabase(source) &&
          html`<${DatabasePicker}
            databases=${databases}
            value=${database}
            onChange=${(database) => change({ database, ...NO_TABLES })}
          />`
        }
      </div>
      <${Problem} error=${!database && databases.error} retry=${databases.reload} />
    <//>
    ${database && html`<${Tables} draft=${draft} change=${change} />`}
    ${
      source &&
      !isDatabase(source) &&
      html` <${Files} key=${source.id} draft=${draft} change=${change} schemaOf=${schemaOf} /> `
    }
    <div class="row wizard-buttons">
      <a class="button" href="#/">Cancel</a>
      <button class="primary" disabled=${!ready} onClick=${onNext}>Continue</button>
    </div>
  `;
}

function Tables({ draft, change }) {
  const { source, database, ticked } = draft;
  const route = path`/connections/${source.id}/databases/${database}/tables`;
  const found = useLoad((signal) => api.get(route, { signal }), [route]);
  useEffect(() => {
    const tables = found.data;
    if (tables)
      change({
        tables,
        ticked: new Set(draft.tables.length ? tables.filter((name) => ticked.has(name)) : tables),
      });
  }, [found.data]);

  if (found.data?.length)
    return html`<${TablePicker} draft=${draft} onChange=${(ticked) => change({ ticked })} />`;
  return html`
    <${Card} title="Tables">
      <${Loaded} from=${found}>
        ${() => html`
          <${Empty} title="No tables here">
            <p>This database has none, or this login may not see them.</p>
          <//>
        `}
      <//>
    <//>
  `;
}

function Files({ draft, change, schemaOf }) {
  const schema = schemaOf("SourceEntry").properties[variantOf(draft.source)];
  const form = { schema, looks: LOOKS, value: draft.reading, onChange: (reading) => change({ reading }) };
  return html`
    <${Card} title="Files" padded>
      <div class="fields"><${SchemaFields} ...${form} only=${MAIN_FIELDS} /></div>
      <details>
        <summary>CSV and manifest</summary>
        <div class="fields"><${SchemaFields} ...${form} except=${MAIN_FIELDS} /></div>
      </details>
    <//>
  `;
}
