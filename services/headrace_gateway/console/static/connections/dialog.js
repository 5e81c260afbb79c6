import { api, path } from "../lib/api.js";
import { useAction, useLoad } from "../lib/hooks.js";
import { html, useState } from "../lib/preact.js";
import { fieldsOf, loadSchemas } from "../lib/schemas.js";
import { Dialog } from "../parts/dialog.js";
import { SelectField, TextField } from "../parts/fields.js";
import { SchemaFields } from "../parts/schema-fields.js";
import { Loaded, Notice, Problem } from "../parts/states.js";
import { kindOf, KINDS } from "./kinds.js";

const TLS_LOOKS = {
  mode: {
    label: "TLS",
    choices: {
      require: "Encrypt",
      "verify-ca": "Verify the issuer",
      "verify-full": "Verify the issuer and the host name",
    },
  },
  ca: { label: "Certificate authority", lines: true, placeholder: "PEM. By default, the system's" },
  client_cert: { label: "Client certificate", lines: true, placeholder: "PEM" },
  client_key: { label: "Client key", lines: true, placeholder: "PEM" },
};

/** Adds a connection of one of the `kinds`, or changes the one that is `saved`. */
export function ConnectionDialog({ saved, kinds = Object.keys(KINDS), onSaved, onClose }) {
  const schemas = useLoad(loadSchemas, []);
  const [draft, setDraft] = useState(() => draftOf(saved, kinds[0]));
  const [tested, setTested] = useState();
  const [testing, saving] = [useAction(), useAction()];
  const { type, variant, looks } = KINDS[draft.kind];
  const change = (changes) => setDraft((before) => ({ ...before, ...changes }));
  const body = { name: draft.name, type, spec: { [variant]: draft.spec ?? {} }, ssl: tlsOf(draft) };

  function test(event) {
    if (!event.target.form.reportValidity()) return;
    saving.clear();
    setTested(undefined);
    testing.run(() => api.post("/connections/test", body).then(() => setTested(draft)));
  }
  function save() {
    testing.clear();
    saving.run(async () =>
      onSaved(await (saved ? api.put(path`/connections/${saved.id}`, body) : api.post("/connections", body))),
    );
  }
  function changeKind(kind) {
    change({ kind, spec: KINDS[kind].variant === variant ? draft.spec : undefined });
  }

  function fields(schemaOf) {
    const schema = schemaOf("ConnectionSpec").properties[variant];
    const tls = draft.ssl?.mode && draft.ssl.mode !== "disabled";
    return html`
      <div class="fields">
        <${SchemaFields}
          key=${variant}
          schema=${schema}
          looks=${saved ? withKeptSecrets(schema, looks) : looks}
          value=${draft.spec}
          onChange=${(spec) => change({ spec })}
        />
        ${
          variant === "database" &&
          html`
            <${SchemaFields}
              schema=${schemaOf("SslBody")}
              looks=${TLS_LOOKS}
              only=${tls ? undefined : ["mode"]}
              value=${draft.ssl}
              onChange=${(ssl) => change({ ssl })}
            />
          `
        }
      </div>
    `;
  }

  const outcome = html`
    ${tested === draft && html`<${Notice} tone="good">The connection works.<//>`}
    <${Problem} error=${testing.error ?? saving.error} />
  `;
  // The test of an unsaved connection could not use the secrets that a saved one keeps.
  const actions = html`
    ${!saved && html`<button type="button" aria-busy=${testing.busy} onClick=${test}>Test</button>`}
    <button class="primary" aria-busy=${saving.busy}>Save</button>
  `;
  return html`
    <${Dialog}
      title=${saved ? "Change the connection" : "New connection"}
      wide
      outcome=${outcome}
      actions=${actions}
      onClose=${onClose}
      onSubmit=${save}
    >
      <div class="fields">
        <${TextField} label="Name" required value=${draft.name} onChange=${(name) => change({ name })} />
        <${SelectField}
          label="Kind"
          disabled=${Boolean(saved)}
          value=${draft.kind}
          options=${kinds.map((kind) => [kind, KINDS[kind].label])}
          onChange=${changeKind}
        />
      </div>
      <${Loaded} from=${schemas}>${fields}<//>
      ${
        saved &&
        html` <p class="hint">A secret left blank is kept, unless the host, endpoint or account changes.</p> `
      }
    <//>
  `;
}

function draftOf(saved, kind) {
  if (!saved) return { kind, name: "" };
  return {
    kind: kindOf(saved),
    name: saved.name,
    spec: saved.spec[KINDS[kindOf(saved)].variant],
    ssl: saved.ssl,
  };
}

function tlsOf({ kind, ssl }) {
  return KINDS[kind].variant === "database" && ssl?.mode !== "disabled" ? ssl : undefined;
}

function withKeptSecrets(schema, looks) {
  const secrets = fieldsOf(schema).filter(
    (field) => field.schema.format === "password" || field.name === "accessKey",
  );
  const kept = secrets.map(({ path }) => [path, { ...looks[path], placeholder: "Unchanged" }]);
  return { ...looks, ...Object.fromEntries(kept) };
}
