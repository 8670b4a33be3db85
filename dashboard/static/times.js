// Times as an operator reads them. They are shown and read in one zone, and the server can read each back.

export const [MINUTE, HOUR, DAY] = [60000, 3600000, 86400000];

const LOCAL = Intl.DateTimeFormat().resolvedOptions().timeZone;
let serverAheadMs = 0;
let formats = {};

/** Ages are by the server's clock, since a wall display's own is often wrong. */
export function setServerTime(time) {
  serverAheadMs = Date.parse(time) - Date.now();
}

export const now = () => Date.now() + serverAheadMs;
export const ms = (time) => new Date(time).getTime();
export const iso = (time) => new Date(time).toISOString();

export const zone = () => (localStorage.zone === "UTC" ? "UTC" : LOCAL);
export const otherZone = () => (zone() === "UTC" ? LOCAL : "UTC");

export function switchZone() {
  localStorage.zone = otherZone();
}

function fields(time) {
  const digits = Object.fromEntries(["month", "day", "hour", "minute", "second"].map((name) => [name, "2-digit"]));
  const options = { ...digits, year: "numeric", hourCycle: "h23", timeZone: zone(), timeZoneName: "longOffset" };
  const format = (formats[zone()] ??= new Intl.DateTimeFormat("en-US", options));
  return Object.fromEntries(format.formatToParts(new Date(time)).map(({ type, value }) => [type, value]));
}

/** An offset, since a name such as CST means different things in different places. */
export const zoneName = (time = now()) => fields(time).timeZoneName.replace(/GMT(\+00:00)?/, "UTC");

/** 2026-03-02 04:10:07 */
export function exact(time) {
  const { year, month, day, hour, minute, second } = fields(time);
  return `${year}-${month}-${day} ${hour}:${minute}:${second}`;
}

export const absolute = (time) => `${exact(time)} ${zoneName(time)}`;
export const brief = (time) => exact(time).slice(0, -3);
export const dayOf = (time) => exact(time).slice(0, 10);

/** How far the zone's clocks are ahead of UTC. */
export const zoneOffset = (time) =>
  Date.parse(`${exact(time).replace(" ", "T")}Z`) - Math.floor(ms(time) / 1000) * 1000;

const UNITS = [
  ["d", DAY],
  ["h", HOUR],
  ["min", MINUTE],
  ["s", 1000],
];

/** In two units, so that 1 h 59 min does not read as 1 h. */
export function duration(length) {
  if (length < 9950) return length < 1000 ? `${Math.round(length)} ms` : `${+(length / 1000).toFixed(1)} s`;
  const whole = Math.round(length / 1000) * 1000;
  const first = UNITS.findIndex(([, size]) => whole >= size);
  const [[name, size], [nextName, nextSize] = []] = UNITS.slice(first);
  const rest = Math.floor((whole % size) / nextSize);
  return `${Math.floor(whole / size)} ${name}${rest ? ` ${rest} ${nextName}` : ""}`;
}

export function ago(time) {
  const age = now() - ms(time);
  if (Math.abs(age) < 5000) return "now";
  const unit = Math.abs(age) < MINUTE ? 1000 : MINUTE;
  const length = duration(Math.floor(Math.abs(age) / unit) * unit);
  return age > 0 ? `${length} ago` : `in ${length}`;
}
