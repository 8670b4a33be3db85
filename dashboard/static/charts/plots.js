// Charts with a scale. Each is stretched to its box, so its labels are HTML and not SVG.

import { h } from "../dom.js";
import { arrowGroup } from "../parts.js";
import { brief } from "../times.js";
import { compact } from "../words.js";
import { hatching, timeAxis } from "./period.js";

const HOVER_COLUMNS = 30;

/** Both axes run from 0 to 100. */
export const canvas = (label, ...shapes) =>
  h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label }, shapes);

/** The next round number whose half is round too. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 6, 8, 10].find((step) => step * power >= value) * power;
}

const plot = (top, drawing, period) =>
  h(
    "div.plot",
    h(
      "div.scale",
      [top, top / 2, 0].map((value) => h("span", compact(value))),
    ),
    drawing,
    timeAxis(period),
  );

/** Each bar has `since`, `until`, a `tip`, an `href`, and `parts`: a count for each tone, from the bottom up. */
export function barChart(label, period, bars, unheard = []) {
  const total = ({ parts }) => Object.values(parts).reduce((sum, count) => sum + count, 0);
  const top = ceiling(Math.max(2, ...bars.map(total)));
  const column = ({ since, until, tip, href, parts }) =>
    h(
      "a.column",
      { href, "data-key": since, "aria-label": tip, tabindex: -1, style: period.box(since, until) },
      Object.entries(parts).map(
        ([tone, count]) => count > 0 && h(`span.${tone}`, { style: `height: ${(100 * count) / top}%` }),
      ),
    );
  return plot(top, h("div.area", arrowGroup(label), hatching(period, unheard), bars.filter(total).map(column)), period);
}

/** Each point is [its end in Unix seconds, its length in seconds, the mean rate, the peak rate]. */
export const highestPeak = (points = []) => Math.max(0, ...points.map(([, , , peak]) => peak));

/** One counter of one port, drawn at its peaks. */
export function rateChart(points, period, highest, unheard) {
  const top = ceiling(highest);
  const peaks = new Map();
  let [path, last] = ["M0 100", -Infinity];
  for (const [end, seconds, , peak] of points) {
    const start = end - seconds;
    if (start - last > seconds / 2) path += `V100H${period.at(start * 1000)}`; // nothing moved in between
    path += `V${(100 * (1 - peak / top)).toFixed(1)}H${period.at(end * 1000)}`;
    last = end;
    const middle = period.at(((start + end) / 2) * 1000);
    const column = Math.min(HOVER_COLUMNS - 1, Math.floor((middle * HOVER_COLUMNS) / 100));
    if (!(peaks.get(column)?.peak >= peak)) peaks.set(column, { start, peak });
  }
  const width = 100 / HOVER_COLUMNS;
  const hovers = [...peaks].map(([column, { start, peak }]) =>
    h("span.hover", {
      style: `left: ${column * width}%; width: ${width}%`,
      "data-tip": `${compact(peak)}/s\n${brief(start * 1000)}`,
    }),
  );
  const label = `Up to ${compact(highestPeak(points))} a second`;
  return plot(
    top,
    h("div.area", canvas(label, h("path.line", { d: `${path}V100` })), hatching(period, unheard), hovers),
    period,
  );
}

/** A figure as a bar. With `range`, a dot on a line that shows how uncertain it is. */
export function meter(value, highest, range) {
  const share = (part) => `${Math.min(100, (100 * part) / (highest || 1)).toFixed(1)}%`;
  if (!range) return h("span.meter", h("span.fill", { style: `width: ${share(value)}` }));
  const line = h("span.range", { style: `left: ${share(range.low)}; right: calc(100% - ${share(range.high)})` });
  return h("span.meter", line, h("span.dot", { style: `left: ${share(value)}` }));
}
