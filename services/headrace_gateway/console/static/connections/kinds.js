/** The kinds of connection: the API's `type`, and the variant of `spec` that describes it. */

import { api } from "../lib/api.js";

export const KINDS = {
  postgresql: {
    label: "PostgreSQL",
    type: "postgresql",
    variant: "database",
    looks: { port: { placeholder: "5432" } },
  },
  mysql: {
    label: "MySQL or MariaDB",
    type: "mysql",
    variant: "database",
    looks: { port: { placeholder: "3306" } },
  },
  files: {
    label: "Folder",
    type: "files",
    variant: "files",
    looks: { basePath: { label: "Folder", hint: "On the services' machines, within HEADRACE_FILE_ROOTS." } },
  },
  s3: {
    label: "S3",
    type: "files",
    variant: "s3",
    looks: {
      endpoint: { hint: "Only for a server other than Amazon's." },
      "credentials.accessKey": { hint: "Without keys, the services' AWS_* variables count." },
    },
  },
  snowflake: {
    label: "Snowflake",
    type: "snowflake",
    variant: "snowflake",
    looks: {
      privateKey: { lines: true, hint: "PEM text, in place of a password. A sync needs a key pair." },
    },
  },
};

export const kindOf = ({ type, spec }) => (spec.s3 ? "s3" : type);

export function addressOf({ spec: { database, files, s3, snowflake } }) {
  if (database) return `${database.username}@${database.host}:${database.port}/${database.database}`;
  if (s3) return s3.scope.bucket ? `s3://${s3.scope.bucket}/${s3.scope.prefix}` : s3.endpoint || s3.region;
  return files?.basePath ?? `${snowflake.username}@${snowflake.account}`;
}

export async function loadConnections(signal) {
  const { items } = await api.get("/connections", { signal });
  return items.filter((each) => kindOf(each) in KINDS).sort((a, b) => a.name.localeCompare(b.name));
}
