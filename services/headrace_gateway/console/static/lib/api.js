/** The client of the public API. */

import { createParser } from "../vendor/eventsource-parser.js";
import { parseExact } from "./exact.js";
import { apiKey, signOut } from "./session.js";
import { shared } from "./shared.js";

/** Whether the last request got an answer from the gateway. */
export const reachable = shared(true);

/** `message` holds the cause and the remedy. `status` is 0 if the gateway gave no answer. */
export class ApiError extends Error {
  constructor(status, body) {
    const hint = body.details?.hint;
    super(hint ? `${body.error}${/[.?!]$/.test(body.error) ? "" : "."} ${hint}` : body.error);
    this.status = status;
    this.body = body;
  }
}

/** A tag for paths, which escapes what is put into them: path`/connections/${id}`. */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/**
 * Sends a request, and gives the `Response` if it is a success. Other options go to `fetch`.
 * @param {{body?: any, query?: object, key?: string} & RequestInit} options
 */
export async function request(method, route, { body, query, key, headers, ...options } = {}) {
  const sentKey = key ?? apiKey.get();
  if (/[^ -~]/.test(sentKey)) throw refused(sentKey, { error: "An API key has only ASCII characters." });
  const response = await fetch(`api/v1${route}${query ? `?${new URLSearchParams(query)}` : ""}`, {
    method,
    headers: { "X-API-Key": sentKey, "Content-Type": "application/json", ...headers },
    body: body === undefined ? undefined : JSON.stringify(body),
    cache: "no-store",
    ...options,
  }).catch((error) => {
    throw error.name === "AbortError" ? error : unreachable();
  });
  if (response.ok) {
    reachable.set(true);
    return response;
  }
  // The gateway's errors are JSON; anything else comes from a proxy that stands before it.
  const problem = await response.json().catch(() => null);
  if (!problem?.error) throw unreachable(` (HTTP ${response.status})`);
  reachable.set(true);
  throw response.status === 401 ? refused(sentKey, problem) : new ApiError(response.status, problem);
}

/** The refusal of an earlier key may come after another has signed in. */
function refused(sentKey, problem) {
  if (sentKey && sentKey === apiKey.get()) signOut("The gateway does not take that API key. Sign in again.");
  return new ApiError(401, problem);
}

function unreachable(detail = "") {
  reachable.set(false);
  return new ApiError(0, { error: `Headrace cannot be reached${detail}. Check that its gateway runs.` });
}

async function json(method, route, { exact, ...options } = {}) {
  const text = await (await request(method, route, options)).text();
  return text ? (exact ? parseExact : JSON.parse)(text) : null;
}

/** Each takes the options of `request`, and `exact: true` where the answer holds users' data. */
export const api = {
  get: (route, options) => json("GET", route, options),
  post: (route, body, options) => json("POST", route, { body, ...options }),
  put: (route, body, options) => json("PUT", route, { body, ...options }),
  patch: (route, body, options) => json("PATCH", route, { body, ...options }),
  delete: (route, options) => json("DELETE", route, { headers: { "X-Confirm-Delete": "true" }, ...options }),
};

/** Reads server-sent events until the gateway ends them. `onEvent` gets `{event, data, id}`. */
export async function readEvents(route, { onEvent, onComment, ...options }) {
  const response = await request("GET", route, options);
  const parser = createParser({ onEvent, onComment });
  await response.body
    .pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write: (text) => parser.feed(text) }));
}
