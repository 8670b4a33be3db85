// One node's boots, jobs and faults on one axis.

import { h } from "../dom.js";
import { arrowGroup } from "../parts.js";
import { incidentLink, jobLink, linkWith } from "../route.js";
import { HOUR, absolute, duration, ms } from "../times.js";
import { jobName } from "../words.js";
import { hatching, periodParameters, timeAxis } from "./period.js";

/** `faults` maps each subsystem's name to its incidents. */
export function story({ boots, jobs, unheard }, faults, period) {
  const lane = (name, bars) =>
    h(
      "div.lane",
      { "data-section": true, "data-key": name },
      h("div.lane-name", name),
      h(
        "div.tracks",
        packed(bars, period).map((row) =>
          h(
            "div.track",
            row.map((each) => bar(each, period)),
          ),
        ),
        hatching(period, unheard),
      ),
    );
  const heard = boots.filter((boot) => ms(boot.last_heard) >= period.start && !(ms(boot.started) > period.end));
  return h(
    "div.lanes",
    arrowGroup("Boots, jobs and faults"),
    lane("Boots", heard.map(bootBar)),
    lane("Jobs", jobs.map(jobBar)),
    faults.size ? [...faults].map(([name, events]) => lane(name, events.map(faultBar))) : lane("Faults", []),
    h("div.lane", timeAxis(period)),
  );
}

function bootBar({ boot, started, last_heard }) {
  const href = linkWith(periodParameters(ms(started ?? last_heard) + HOUR / 2, HOUR));
  return { key: boot, tone: "boot", since: started, until: last_heard, text: `Boot ${boot.slice(0, 8)}`, href };
}

const jobBar = ({ job, start, end }) => ({
  key: `${job.id} ${start}`,
  tone: "job",
  since: start,
  until: end,
  text: jobName(job),
  href: jobLink(job.id),
});

const faultBar = ({ incident, severity, status, summary, first_seen, time }) => ({
  key: incident,
  tone: `fault.${severity}`,
  since: first_seen,
  until: status === "resolved" ? time : null,
  text: summary,
  href: incidentLink(incident),
});

function bar({ key, tone, since, until, text, href }, period) {
  const length = since && until && ` for ${duration(ms(until) - ms(since))}`;
  const label = `${text}${since ? `\nfrom ${absolute(since)}${length || ""}` : ""}`;
  return h(
    `a.span.${tone}`,
    { href, "data-key": key, tabindex: -1, "aria-label": label, style: period.box(since, until) },
    h("span", text),
  );
}

/** In as few rows as keep them apart. */
function packed(bars, period) {
  const rows = [[]];
  const [left, right] = [
    (each) => period.at(each.since ?? period.start),
    (each) => period.at(each.until ?? period.end),
  ];
  for (const each of bars.sort((a, b) => left(a) - left(b))) {
    const row = rows.find((some) => !some.length || right(some.at(-1)) <= left(each));
    if (row) row.push(each);
    else rows.push([each]);
  }
  return rows;
}
