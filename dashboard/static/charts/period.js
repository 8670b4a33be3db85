// The stretch of time that a chart shows: its axis, moving through it, and what was not heard in it.

import { h } from "../dom.js";
import { button, switcher } from "../parts.js";
import { linkWith } from "../route.js";
import { DAY, HOUR, MINUTE, absolute, dayOf, duration, exact, iso, ms, now, zoneOffset } from "../times.js";

const CHOICES = { 1: "1 h", 6: "6 h", 24: "24 h", 168: "7 d", 336: "14 d" };
const [SHORTEST, LONGEST] = [MINUTE, 366 * DAY];
const STEPS = [
  [1000, 15, 30],
  [MINUTE, 1, 2, 5, 10, 15, 30],
  [HOUR, 1, 2, 3, 6, 12],
  [DAY, 1, 2, 4, 7, 14, 30, 90],
].flatMap(([unit, ...counts]) => counts.map((count) => count * unit));

export class Period {
  constructor(since, until) {
    [this.start, this.end] = [ms(since), ms(until)];
    this.length = this.end - this.start;
  }

  /** How far across a time lies, in percent. */
  at(time) {
    return +Math.min(100, Math.max(0, (100 * (ms(time) - this.start)) / this.length)).toFixed(2);
  }

  /** The style of a box from one time to another. Either may be null, for beyond the edge. */
  box(since, until) {
    const left = this.at(since ?? this.start);
    return `left: ${left}%; width: ${(this.at(until ?? this.end) - left).toFixed(2)}%`;
  }
}

/** The parameters of a view that shows `length` up to `end`. One that reaches the present follows it. */
export function periodParameters(end, length) {
  const hours = +(Math.min(LONGEST, Math.max(SHORTEST, length)) / HOUR).toPrecision(4);
  return { hours, until: end < now() - 1000 ? iso(end) : null, offset: null };
}

export const hoursSwitcher = (hours) => switcher("Period", "hours", CHOICES, hours, { until: null });

export function zoomTools({ end, length }, isPast) {
  return h(
    "div.wrap",
    button("Earlier", linkWith(periodParameters(end - length / 2, length))),
    button("Later", isPast && linkWith(periodParameters(end + length / 2, length))),
    button(
      "Zoom in",
      length > 1.1 * SHORTEST && linkWith(periodParameters(isPast ? end - length / 3 : now(), length / 3)),
    ),
    button("Zoom out", linkWith(periodParameters(end + length, length * 3))),
  );
}

/** Labels at round times. Every second one is `minor`, and a narrow chart leaves those out. */
export function timeAxis(period) {
  const step = STEPS.find((each) => period.length / each <= 6) ?? STEPS.at(-1);
  const offset = zoneOffset(period.end);
  const labels = [];
  for (let count = Math.ceil((period.start + offset) / step); count * step - offset < period.end; count++) {
    const time = count * step - offset;
    const clock = exact(time).slice(11, step < MINUTE ? 19 : 16);
    // An hour on, in case the clocks changed during the period.
    const text = step >= DAY || clock === "00:00" ? dayOf(time + HOUR) : clock;
    const at = period.at(time);
    if (at > 3 && at < 97) labels.push(h(`span.${count % 2 ? "minor" : ""}`, { style: `--at: ${at}%` }, text));
  }
  return h("div.axis", labels);
}

export const periodText = ({ start, end }) => `From ${absolute(start)} to ${absolute(end)}`;

/** Hatching over the times when a node was not heard. Nothing under it is known. */
export const hatching = (period, unheard) =>
  unheard.map(({ reason, since, until }) => {
    const length = duration(ms(until ?? period.end) - ms(since ?? period.start));
    const tip = since
      ? `Not heard for ${length}\nfrom ${absolute(since)}`
      : reason === "expired"
        ? "No longer kept"
        : "Not heard";
    return h("span.unheard", { style: period.box(since, until), "data-tip": tip });
  });
