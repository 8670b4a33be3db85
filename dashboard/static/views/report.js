// How reliable the fleet was in a period, and in the one before.

import { apiLink, getSlow, orRefusal } from "../api.js";
import { Period, periodText } from "../charts/period.js";
import { barChart, meter } from "../charts/plots.js";
import { h } from "../dom.js";
import { field, filters, timeField } from "../forms.js";
import {
  badge,
  card,
  cutNotice,
  empty,
  heading,
  notice,
  prose,
  refusal,
  sinceSwitcher,
  stat,
  table,
  toNode,
} from "../parts.js";
import { linkTo } from "../route.js";
import { DAY, HOUR, duration, iso, ms } from "../times.js";
import { capital, codeName, compact, counted, joined, number } from "../words.js";

const GROUPS_SHOWN = 10;

export async function report({ since = "", until, job_nodes }) {
  const asked = { since, until, job_nodes };
  const answer = await getSlow("report", asked).catch(orRefusal);
  const download = (format) =>
    h(
      "a.button",
      { href: apiLink(`report.${format}`, asked), download: `kernwatch-report.${format}` },
      format.toUpperCase(),
    );
  const tools = [
    filters(timeField("since", "Since", since), timeField("until", "Until", until)),
    sinceSwitcher(since, 30),
  ];
  if (answer.refusal)
    return { title: "Report", body: [heading("Report", null, tools), h("section.card", refusal(answer.refusal))] };
  const period = new Period(answer.since, answer.until);
  const seen = answer.current.node_days > 0 || answer.current.incidents > 0;
  return {
    title: "Report",
    body: [
      heading("Report", periodText(period), tools, h("div.wrap", download("html"), download("csv"))),
      answer.notes.map((note) => notice(prose(note))),
      seen
        ? sections(answer, period, job_nodes)
        : h("section.card", empty("No node was observed in this period", null, "unseen")),
    ],
  };
}

const sections = ({ current, previous, days, job_mttf, lemons, lemons_total, by }, period, jobNodes) => [
  h("div.stats", figures(current, previous)),
  h(
    "div.halves",
    h(
      "div.column-of-cards",
      card(
        "Failures a day, by UTC",
        null,
        h(
          "div.pad",
          barChart("Failures a day", period, days.map(dayBar), days.filter((day) => !day.node_days).map(dayBar)),
        ),
      ),
      card("Causes", null, causes(current, previous)),
      card(
        "Time to failure of a job",
        filters(field("job_nodes", "Nodes in a job", jobNodes)),
        job_mttf.length ? timeToFailure(job_mttf) : empty("Too little was observed", null, "unseen"),
      ),
    ),
    h(
      "div.column-of-cards",
      card(
        "Lemon nodes",
        null,
        lemons.length ? lemonTable(lemons) : empty("No node stands out"),
        cutNotice(lemons.length, lemons_total, "node", linkTo("offenders", { kind: "node", since: current.since })),
      ),
      Object.entries(by).map(([name, groups]) => groups.length > 0 && rates(name, groups)),
    ),
  ),
];

function figures(current, previous) {
  const before = (figure) => previous && figure(previous) && `${figure(previous)} in the period before`;
  const rate = ({ rate: each }) => each && compact(each.value);
  const median = (name) => (period) => period[name].median_s !== null && duration(period[name].median_s * 1000);
  const wait = (title, name) =>
    stat(
      title,
      median(name)(current) || "–",
      lines(
        joined(
          current[name].count > 0 && `median of ${number(current[name].count)}`,
          current[name].pending > 0 && `${number(current[name].pending)} pending`,
        ),
        before(median(name)),
      ),
    );
  const observed =
    current.rate &&
    `${range(current.rate)}, from ${counted(current.failures, "failure")} in ${compact(current.node_days)} node-days`;
  return [
    stat("Failures per 1,000 node-days", rate(current) || "–", lines(observed, before(rate))),
    stat(
      "Jobs hit",
      number(current.jobs_hit),
      lines(
        `of ${counted(current.jobs, "job")}`,
        before((period) => number(period.jobs_hit)),
      ),
    ),
    wait("Time to acknowledge", "acknowledge"),
    wait("Time to repair", "repair"),
  ];
}

const lines = (...texts) => texts.map((text) => text && h("div", text));
const range = ({ low, high }) => `${compact(low)} to ${compact(high)}`;

function dayBar({ day, failures, node_days }) {
  const [since, until] = [iso(day), iso(ms(day) + DAY)];
  const tip = `${day}\n${counted(failures, "failure")} in ${compact(node_days)} node-days`;
  return { since, until, tip, parts: { plain: failures }, href: linkTo("incidents", { since, until, began: true }) };
}

function causes(current, previous) {
  // The members of a fleet incident count as its one failure.
  const failing = current.causes.filter((cause) => cause.failures);
  if (!failing.length) return empty("No failure was seen");
  const nameOf = ({ condition, code }) => joined(condition, code !== null && codeName(code));
  const earlier = new Map(previous?.causes.map((cause) => [nameOf(cause), cause.failures]));
  const most = Math.max(...failing.map((cause) => cause.failures));
  const linkOf = ({ condition, code }) =>
    linkTo("incidents", { condition, code, since: current.since, until: current.until });
  return table(failing, nameOf, {
    Cause: (cause) => h("a", { href: linkOf(cause) }, nameOf(cause)),
    Failures: (cause) => h("div.measured", number(cause.failures), meter(cause.failures, most)),
    ...(previous && { Before: (cause) => h("span.faint", number(earlier.get(nameOf(cause)) ?? 0)) }),
  });
}

function timeToFailure(rows) {
  const span = (hours) => duration(hours * HOUR);
  return table(rows, (row) => row.nodes, {
    Nodes: (row) => number(row.nodes),
    Expected: (row) => (row.hours === null ? h("span.faint", "No failure seen") : h("b", span(row.hours))),
    "95% range": (row) =>
      row.high_hours === null ? `At least ${span(row.low_hours)}` : `${span(row.low_hours)} to ${span(row.high_hours)}`,
  });
}

const lemonTable = (lemons) =>
  table(lemons, (lemon) => lemon.node, {
    Node: (lemon) => toNode(lemon.node),
    Failures: (lemon) => number(lemon.failures),
    "Jobs hit": (lemon) => number(lemon.jobs_hit),
    Codes: (lemon) => lemon.codes.join(", "),
  });

function rates(name, groups) {
  const shown = groups.slice(0, GROUPS_SHOWN);
  // A group that was hardly observed has a range so wide that it would flatten the rest, so it runs off the scale.
  const highs = shown.map((group) => group.rate.high).sort((a, b) => a - b);
  const highest = Math.min(highs.at(-1), 3 * highs[highs.length >> 1]);
  const rows = table(shown, (group) => group.name, {
    [capital(name)]: ({ name: group, high }) =>
      high ? badge("warning", `${group ?? "Not known"}, above the rest`) : (group ?? "Not known"),
    Failures: (group) => number(group.failures),
    "Per 1,000 node-days": ({ rate }) =>
      h(
        "div.measured",
        { "data-tip": `95% range: ${range(rate)}` },
        compact(rate.value),
        meter(rate.value, highest, rate),
      ),
  });
  return card(
    `By ${name}`,
    null,
    rows,
    shown.length < groups.length &&
      h("footer", `The worst ${shown.length} of ${number(groups.length)}. The CSV has all.`),
  );
}
