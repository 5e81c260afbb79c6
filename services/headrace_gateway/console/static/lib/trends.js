/** Each stream's recent counters, from which come its rate and its charts. */

import { api, path } from "./api.js";

const KEPT_MINUTES = 15;

// Loads commit a chunk at a time, so a shorter window would swing between nothing and a spike.
const WINDOW_SECONDS = 6;

/**
 * @typedef {object} Reading
 * @property {number} time In seconds, by the browser's clock.
 * @property {number} seconds The stream's own clock, which stands still in a pause.
 * @property {number} rows
 * @property {number | null} lagSeconds
 * @property {number} [rate]
 */

/** @type {Map<string, Reading[]>} */
const trends = new Map();

/** Oldest first. */
export function trend(streamId) {
  return trends.get(streamId) ?? [];
}

/** Adds a reading, and gives it with its rate. */
export function record(streamId, { rows, seconds, lagSeconds }, time = Date.now() / 1000) {
  const kept = trend(streamId).filter((each) => each.time > time - KEPT_MINUTES * 60 && each.time < time);
  const base = kept.findLast((each) => each.seconds <= seconds - WINDOW_SECONDS) ?? kept[0];
  const rate = seconds - base?.seconds > 0.5 ? (rows - base.rows) / (seconds - base.seconds) : undefined;
  const reading = { time, seconds, rows, lagSeconds, rate };
  trends.set(streamId, [...kept, reading]);
  return reading;
}

/** Fills in from the gateway what happened while this tab was not looking. */
export async function recall(streamId, signal) {
  const query = { minutes: KEPT_MINUTES };
  const { now, points } = await api.get(path`/streams/${streamId}/trend`, { query, signal });
  const skew = Date.now() - Date.parse(now);
  const newer = trend(streamId).filter((each) => !(each.seconds <= points.at(-1)?.seconds));
  trends.delete(streamId);
  for (const point of points) record(streamId, point, (Date.parse(point.timestamp) + skew) / 1000);
  for (const reading of newer) record(streamId, reading, reading.time);
}
