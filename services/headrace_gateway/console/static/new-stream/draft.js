/** A stream that is being set up, and the configuration that it makes. */

export const BLANK = {
  name: "",
  mode: "load",
  snapshot: true,
  source: undefined, // A connection, as is `target`.
  database: "",
  tables: [], // Those that the database has, and
  ticked: new Set(), // those that are wanted.
  reading: undefined, // For a source of files.
  target: undefined,
  writing: undefined, // The variant of `target.spec`.
  rules: undefined,
};

/** A connection's `spec` has one variant: database, files, s3 or snowflake. */
export const variantOf = (connection) => Object.keys(connection.spec)[0];

export const isDatabase = (connection) => variantOf(connection) === "database";

/** The key of `target.spec` for a connection. */
export const targetVariant = (connection) => (isDatabase(connection) ? "db" : variantOf(connection));

export const defaultName = ({ source, target }) => `${source.name} to ${target.name}`;

/** A source that names no table takes only its default schema, so those of other schemas must be named. */
export function takesEveryTable({ source, tables, ticked }) {
  const hasOtherSchemas = source.type === "postgresql" && tables.some((name) => name.includes("."));
  return ticked.size === tables.length && !hasOtherSchemas;
}

export function configOf(draft) {
  return {
    name: draft.name.trim() || defaultName(draft),
    mode: draft.mode,
    source: {
      connections: [sourceEntry(draft)],
      options: draft.mode === "cdc" ? { initialSnapshot: { enabled: draft.snapshot } } : undefined,
    },
    target: { id: draft.target.id, spec: { [targetVariant(draft.target)]: draft.writing ?? {} } },
    ...draft.rules,
  };
}

function sourceEntry(draft) {
  const { source, database, tables, ticked, reading } = draft;
  if (!isDatabase(source)) return { connectionId: source.id, [variantOf(source)]: reading ?? {} };
  const named = tables.filter((name) => ticked.has(name)).map((name) => ({ name }));
  return { connectionId: source.id, database, tables: takesEveryTable(draft) ? undefined : named };
}
