import { api, path } from "../lib/api.js";
import { timeOfDay } from "../lib/format.js";
import { useLoad } from "../lib/hooks.js";
import { html } from "../lib/preact.js";
import { Notice } from "../parts/states.js";

const RECENT_MS = 90_000;

/** A stream that has lost a server stays RUNNING while it tries again, and only its log says so. */
export function RecentWarning({ stats: { streamID } }) {
  const query = { level: "warn", limit: 1 };
  const load = (signal) => api.get(path`/streams/${streamID}/logs`, { query, signal });
  const [entry] = useLoad(load, [streamID], { every: 5000 }).data ?? [];
  if (!entry || Date.now() - Date.parse(entry.timestamp) > RECENT_MS) return null;
  return html`
    <${Notice} tone="warn" title="Logged at ${timeOfDay(entry.timestamp)}"><p>${entry.message}</p><//>
  `;
}
