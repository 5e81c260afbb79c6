/** What this tab has seen of each stream's counters, from which come its rate and its charts. */

const KEPT_SECONDS = 15 * 60;
const GAP_SECONDS = 15;

// Loads commit a chunk at a time, so a shorter window would swing between nothing and a spike.
const WINDOW_SECONDS = 6;

const trends = new Map();

/**
 * Notes a reading, and gives the stream's readings with their rates, oldest first.
 * @param {{rows: number, seconds: number, lag?: number}} reading `seconds` is the stream's own clock.
 * @returns {{time: number, rate?: number, lag?: number}[]}
 */
export function record(streamId, reading) {
  const time = Date.now() / 1000;
  const kept = trend(streamId).filter((each) => each.time > time - KEPT_SECONDS && each.time < time);
  // A hidden tab measures nothing, which a chart should show as a gap.
  if (time - kept.at(-1)?.time > GAP_SECONDS) kept.push({ time: kept.at(-1).time + 1 });
  const base =
    kept.find((each) => each.time >= time - WINDOW_SECONDS && each.rows !== undefined) ?? kept.at(-1);
  const seconds = reading.seconds - base?.seconds;
  const rate = seconds > 0.5 ? (reading.rows - base.rows) / seconds : undefined;
  trends.set(streamId, [...kept, { ...reading, time, rate }]);
  return trend(streamId);
}

export function trend(streamId) {
  return trends.get(streamId) ?? [];
}
