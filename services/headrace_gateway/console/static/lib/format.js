/** Measurements as text. Each function gives a dash for a missing one. */

const NONE = "–";
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

const orNone =
  (format) =>
  (value, ...more) =>
    value == null ? NONE : format(value, ...more);

/** 1,234,567 */
export const count = orNone((number) => whole.format(number));

/** 1.23M */
export const compact = orNone((number) => short.format(number));

/** 1.23M/s */
export const rate = orNone(
  (number) => `${compact(number < 10 ? +number.toPrecision(2) : Math.round(number))}/s`,
);

/** "1 table", "2 tables" */
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const bytes = orNone((size) => {
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  const power = Math.min(Math.floor(Math.log10(Math.max(size, 1)) / 3), units.length - 1);
  return `${+(size / 1000 ** power).toPrecision(3)} ${units[power]}`;
});

/** From seconds: "40 ms", "3.2 s", "5 min 3 s", "2 h 10 min", "3 d 4 h" */
export const duration = orNone((seconds) => {
  if (seconds > 0 && seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 10) return `${+seconds.toFixed(1)} s`;
  const total = Math.round(seconds);
  if (total < 60) return `${total} s`;
  if (total < 3600) return `${Math.floor(total / 60)} min ${total % 60} s`;
  if (total < 86400) return `${Math.floor(total / 3600)} h ${Math.floor(total / 60) % 60} min`;
  return `${Math.floor(total / 86400)} d ${Math.floor(total / 3600) % 24} h`;
});

/** These two take what `new Date` takes: RFC 3339 text, or milliseconds. */
export const dateTime = orNone((time) => moment.format(new Date(time)));
export const timeOfDay = orNone((time) => clock.format(new Date(time)));

/** "time_limit_reached", "TIME_LIMIT_REACHED" and "timeLimitReached" give "Time limit reached". */
export function sentence(name) {
  const words = name
    .replace(/([a-z])([A-Z])/g, "$1 $2")
    .replaceAll("_", " ")
    .toLowerCase();
  return words.charAt(0).toUpperCase() + words.slice(1);
}
