// A port's ups and downs, as a trace and as a list of its drops.

import { h } from "../dom.js";
import { arrowGroup, badge, pageOf, table } from "../parts.js";
import { linkTo } from "../route.js";
import { MINUTE, absolute, duration, exact, ms } from "../times.js";
import { counted, joined, portName } from "../words.js";
import { hatching, periodParameters, timeAxis } from "./period.js";
import { canvas } from "./plots.js";

const SLICES = 24;
const DROPS_A_PAGE = 10;

export function portStatus(port) {
  if (port.unseen) return badge("unseen", `Unseen, last ${port.status ?? "unknown"}`);
  const [state, text] = { up: ["ok", "Up"], down: ["fatal", "Down"], unused: ["idle", "Unused"] }[port.status] ?? [];
  return badge(state ?? "idle", text ?? "Unknown");
}

const zoomLink = (port, end, length) =>
  linkTo("node", { name: port.node, port: portName(port), ...periodParameters(end, length) });

export function linkTraces(links, period, unheard) {
  const row = (link) =>
    h(
      "div.lane",
      { "data-section": true, "data-key": portName(link.port) },
      h(
        "div.lane-name",
        h("code", portName(link.port)),
        portStatus(link.port),
        h(`span.end.${link.drops ? "title" : "faint"}`, counted(link.drops, "drop")),
      ),
      trace(link, period, unheard),
    );
  return h("div.lanes.links", arrowGroup("Links; Enter zooms in"), links.map(row), h("div.lane", timeAxis(period)));
}

/** A thin bar while the link is up, and a thick one while it is down. */
function trace({ port, changes, drops, cut }, period, unheard) {
  const paths = { up: "", unused: "", down: "", drop: "" };
  changes.forEach((change, index) => {
    const [from, to] = [period.at(change.time), period.at(changes[index + 1]?.time ?? period.end)];
    const state = change.up ? "up" : port.status === "unused" ? "unused" : "down";
    paths[state] += state === "down" ? `M${from} 0H${to}V100H${from}` : `M${from} 35H${to}V65H${from}`;
    // A drop of seconds is thinner than a pixel, so each also gets a tick.
    if (change.drops && ms(change.time) >= period.start) paths.drop += `M${from} 0V100`;
  });
  const shapes = Object.entries(paths).map(([state, d]) => d && h(`path.${state}`, { d }));
  const leftOut =
    cut &&
    h("span.unheard", {
      style: period.box(null, changes[0].time),
      "data-tip": "Too many changes to draw\nGo earlier to see these",
    });
  return h(
    "div.track",
    canvas(counted(drops, "drop"), shapes),
    hatching(period, unheard),
    leftOut,
    slices({ port, changes }, period),
  );
}

/** A link over each part of the trace in which the port dropped, to zoom in on it. */
function slices(link, period) {
  const length = period.length / SLICES;
  const sliceOf = ({ start }) => Math.floor(Math.max(start, period.start) / length);
  return [...Map.groupBy(outages(link, period), sliceOf)].map(([slice, some]) => {
    const [since, until] = [slice * length, (slice + 1) * length];
    const drops = some.reduce((sum, each) => sum + each.drops, 0);
    const label = `${portName(link.port)}: ${drops ? counted(drops, "drop") : "down"}\nfrom ${absolute(some[0].start)}`;
    const href = zoomLink(link.port, until + length / 4, 1.5 * length);
    return h("a.slice", {
      href,
      "data-key": slice,
      tabindex: -1,
      "aria-label": label,
      style: period.box(since, until),
    });
  });
}

/**
 * Each time that a port was down in the period. `end` is null if it did not come back, and equals `start` if no poll
 * saw it down.
 */
function outages({ port, changes }, period) {
  const found = [];
  for (const { time, up, drops } of port.status === "unused" ? [] : changes) {
    const last = found.at(-1)?.end === null && found.at(-1);
    if (last) Object.assign(last, { drops: last.drops + drops, end: up ? ms(time) : null });
    else if (drops || !up) found.push({ port, drops, start: ms(time), end: up ? ms(time) : null });
  }
  return found.filter(({ end }) => (end ?? period.end) >= period.start);
}

function lengthOf({ start, end }, period, unheard) {
  if (end === start) return "Too brief for a poll to see";
  if (end !== null) return duration(end - start);
  const lost = unheard.find(({ since }) => since && ms(since) >= start)?.since;
  return lost
    ? `At least ${duration(ms(lost) - start)}, and then not heard`
    : `${duration(period.end - start)}, and still down`;
}

/** The drops of these links, newest first. Null if there were none. */
export function dropList(links, period, unheard, offset) {
  const all = links.flatMap((link) => outages(link, period)).sort((a, b) => b.start - a.start);
  if (!all.length) return null;
  const [shown, footer] = pageOf(all, offset, "outage", DROPS_A_PAGE);
  const zoomTo = ({ port, start, end }) => {
    const length = Math.max(MINUTE, 3 * ((end ?? period.end) - start));
    return h("a", { href: zoomLink(port, start + (2 * length) / 3, length), "data-key": "zoom" }, exact(start));
  };
  const rows = table(shown, ({ port, start }) => `${portName(port)} ${start}`, {
    Start: zoomTo,
    Length: (each) => joined(lengthOf(each, period, unheard), each.drops > 1 && counted(each.drops, "drop")),
    Port: ({ port }) => h("code", portName(port)),
  });
  return [
    rows,
    links.some((link) => link.cut) && h("footer", "The earliest are left out. Go earlier to see them."),
    footer,
  ];
}
