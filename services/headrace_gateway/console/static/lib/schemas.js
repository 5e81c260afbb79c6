/** The shapes of the API's requests, from its OpenAPI document. */

import { api } from "./api.js";

let schemas;

/** Gives the named schemas, with each `$ref` and each "or null" replaced by what it stands for. */
export async function loadSchemas() {
  if (!schemas) {
    const named = (await api.get("/openapi.json")).components.schemas;
    schemas = (name) => resolve(named[name], named);
  }
  return schemas;
}

function resolve({ $ref, anyOf, properties, ...schema }, named) {
  if ($ref) return { ...resolve(named[$ref.split("/").at(-1)], named), ...schema };
  if (anyOf) {
    const [first, ...others] = anyOf
      .filter((each) => each.type !== "null")
      .map((each) => resolve(each, named));
    const choices = first?.enum && [first, ...others].flatMap((each) => each.enum ?? each.const ?? []);
    return { ...first, enum: choices, ...schema };
  }
  if (!properties) return schema;
  const inner = Object.entries(properties).map(([name, each]) => [name, resolve(each, named)]);
  return { ...schema, properties: Object.fromEntries(inner) };
}

/** A copy of `value` with something else at a dotted path. Undefined removes it, and objects left empty. */
export function withPath(value, path, inner) {
  const [name, ...rest] = path.split(".");
  const { [name]: before, ...others } = value ?? {};
  const after = rest.length ? withPath(before, rest.join("."), inner) : inner;
  const result = after === undefined ? others : { ...others, [name]: after };
  return Object.keys(result).length ? result : undefined;
}

export const atPath = (value, path) => path.split(".").reduce((inner, name) => inner?.[name], value);

/** The schema's plain fields, however deep, as `{path, name, schema, required}`. */
export function fieldsOf(schema, prefix = "") {
  return Object.entries(schema.properties).flatMap(([name, inner]) => {
    if (inner.properties) return fieldsOf(inner, `${prefix}${name}.`);
    const required = schema.required?.includes(name);
    return inner.type && inner.type !== "null"
      ? [{ path: prefix + name, name, schema: inner, required }]
      : [];
  });
}
