/** How the fields of a target's schema are worded, and which of them apply. See `SchemaFields`. */

import { isDatabase, targetVariant } from "./draft.js";

/** The others are under "More options". */
export const MAIN_FIELDS = [
  "database",
  "schema",
  "schemaPolicy",
  "writeMode",
  "currentState",
  "fileFormat",
  "format.compression",
  "upload.bucket",
  "upload.prefix",
];

const RULES = { fail: "Fails the stream", null: "Becomes NULL", skip: "Has its row rejected" };

export const RULE_LOOKS = {
  onBadValue: { label: "A value that the target cannot hold", choices: RULES },
  onZeroDate: { label: "A zero date from MySQL", choices: RULES },
  onSchemaChange: {
    label: "A change of a table's structure",
    choices: { follow: "Is made in the target too", stop: "Stops the stream" },
  },
};

export function targetLooks({ mode, snapshot, target, writing }) {
  const variant = targetVariant(target);
  const [syncs, theConnections] = [mode === "cdc", { placeholder: "The connection's" }];
  const csv = (label, hidden = writing?.fileFormat !== "csv") => ({ label, hidden });
  const unusedCsv = ["delimiter", "quote", "header", "spreadsheetSafe"].map((name) => [
    `staging.format.csv.${name}`,
    { hidden: true },
  ]);
  return {
    database: { ...theConnections, hidden: isDatabase(target) },
    schema: variant === "db" ? { placeholder: "public", hidden: target.type === "mysql" } : theConnections,
    schemaPolicy: {
      label: "Schema policy",
      hint: "For tables that the target has already.",
      placeholder: `Default: ${defaultPolicy(syncs, snapshot, writing)}`,
    },
    writeMode: {
      label: "Write mode",
      hint: "For rows that those tables have.",
      placeholder: "Default: fail if not empty",
      hidden: syncs,
    },
    "structureOptions.tables": { label: "Create tables" },
    "structureOptions.indexes": { label: "Create indexes" },
    "structureOptions.foreignKeys": { label: "Create foreign keys" },
    "structureOptions.checkConstraints": { label: "Create check constraints" },
    skipData: { label: "Copy only the structure" },
    currentState: { label: "Merge changes every", hidden: !syncs },
    outputDirectory: { label: "Staging folder", hidden: variant === "files" },
    "format.csv.delimiter": csv("Delimiter"),
    "format.csv.quote": csv("Quote"),
    "format.csv.header": csv("Write a header"),
    "format.csv.spreadsheetSafe": csv("Keep spreadsheets from running cells"),
    "upload.bucket": theConnections,
    "upload.prefix": theConnections,
    "upload.serverSideEnc": { label: "Encryption", placeholder: "The bucket's" },
    "upload.kmsKeyId": { label: "KMS key ID" },
    "staging.fileFormat": { label: "Staging format" },
    "staging.outputDirectory": { label: "Staging folder" },
    ...Object.fromEntries(unusedCsv),
  };
}

function defaultPolicy(syncs, snapshot, writing) {
  if ((syncs && !snapshot) || writing?.structureOptions?.tables === false) return "validate existing";
  return syncs || writing?.writeMode ? "create missing only" : "fail if exists";
}
