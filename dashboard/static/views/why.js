// Why a job died: asked in a form, or as the job's own page.

import { get, orRefusal } from "../api.js";
import { h } from "../dom.js";
import { field, oneOf, timeField } from "../forms.js";
import { flags, incidentRows, statusChip } from "../incident_parts.js";
import {
  allClear,
  card,
  chip,
  commands,
  cutNotice,
  empty,
  facts,
  heading,
  logLines,
  mono,
  prose,
  refusal,
  toNode,
  when,
} from "../parts.js";
import { incidentLink, linkTo, linkWith } from "../route.js";
import { server } from "../server.js";
import { absolute, ago, brief, duration, exact, ms } from "../times.js";
import { codeName, counted, jobName, joined, number, quoted } from "../words.js";

const SHOWN = 100;
const BLAMES = {
  node: ["fatal", "The node’s fault"],
  shared: ["warning", "A shared part’s fault"],
  job: ["info", "The job’s own fault"],
  unknown: ["unseen", "No cause found"],
};
const GROUPS = {
  "Other suspects": (fault) => fault.role === "suspect" && !fault.standing,
  "Standing faults": (fault) => fault.role === "suspect" && fault.standing,
  "Also in the window": (fault) => fault.role === "other",
};

export async function why(parameters) {
  const { job, pod, nodes, at } = parameters;
  const answer = (job || pod || nodes) && (await get("why", parameters).catch(orRefusal));
  const form = h(
    "form.filters",
    oneOf(
      field("job", "Job", job, "Job id"),
      field("pod", "Pod", pod, "or a pod"),
      field("nodes", "The job’s nodes", nodes, "or its nodes: gpu-[001-064]"),
    ),
    timeField("at", "When it died", at, "When it died: 04:10, 2 hours ago"),
    h("button.primary", { type: "submit" }, "Explain"),
  );
  const hint = "kernwatch tells the cause from its victims, and says what it could not see.";
  const about =
    answer?.faults && `${counted(answer.nodes, "node")}, from ${absolute(answer.since)} to ${absolute(answer.until)}`;
  return {
    title: "Why a job died",
    body: [
      heading("Why did the job die?", about || "Name the job, or its nodes and the time."),
      h(
        "section.card",
        h("header", form),
        answer ? answer.refusal && refusal(answer.refusal) : empty("Ask about a job", hint),
      ),
      about && explanation(answer),
    ],
  };
}

export async function job({ id = "none" }) {
  const answer = await get("why", { job: id });
  const { job: which, node_count, start, end } = answer.job;
  const title = `${which.name ? "Pod" : "Job"} ${jobName(which)}`;
  const ran = start && end && `ran for ${duration(ms(end) - ms(start))}`;
  return {
    title,
    body: [
      heading(title, [
        chip(end ? "Ended" : "Running", end ? "" : "open"),
        h("span", joined(counted(node_count, "node"), which.user, ran)),
      ]),
      explanation(answer),
    ],
  };
}

function explanation(answer) {
  const { faults, dropped, unseen, partly_seen, rebooted, rare_lines, rare_lines_total, job } = answer;
  const group = ([title, test]) => listCard(title, faults.filter(test), (shown) => faultRows(shown, answer));
  const rows = (row) => (shown) =>
    h(
      "div.rows.bounded",
      shown.map((each) => h("div.row.wrap", row(each))),
    );
  const hole = (each) => [toNode(each.node), h("small.end", blindness(each))];
  const drop = ({ node, link, time, drops }) => [
    toNode(node),
    h("small.end", `${link}: ${counted(drops, "drop")} from ${exact(time)}`),
  ];
  return h(
    "div.split",
    h(
      "div.column-of-cards",
      verdict(answer),
      Object.entries(GROUPS).map(group),
      victims(answer),
      rare_lines.length > 0 &&
        card(
          "Rare lines just before",
          null,
          rare_lines.map(rareLine),
          cutNotice(rare_lines.length, rare_lines_total, "line"),
        ),
    ),
    h(
      "div.column-of-cards",
      job && card("Job", null, details(job), commands([["Ask in a terminal", `why --job ${quoted(job.job.id)}`]])),
      listCard("Links that dropped, with no incident", dropped, rows(drop)),
      listCard("Could not see", unseen, rows(hole)) ||
        (!partly_seen.length && card("Could not see", null, heardAll(answer))),
      listCard("Saw only in part", partly_seen, rows(hole)),
      listCard("Rebooted", rebooted, rows(toNode)),
    ),
  );
}

const faultRows = (faults, answer) =>
  incidentRows(
    faults.map((fault) => fault.incident),
    faults.map((fault) => timing(fault, answer)),
  );

/** One row for each kind, since a dead switch or a large job has hundreds that are alike. */
function victims(answer) {
  const all = answer.faults.filter((fault) => fault.role === "victim");
  const kindOf = ({ then, incident }, { code, condition } = then ?? incident) => (code ? codeName(code) : condition);
  const folded = ([kind, some]) => {
    const nodes = counted(new Set(some.map((fault) => fault.incident.node)).size, "node");
    const summary = h("summary.row", h("span.title", kind), h("small.end", nodes));
    return h(
      "details.foldable",
      { "data-key": kind },
      summary,
      faultRows(some.slice(0, SHOWN), answer),
      cutNotice(SHOWN, some.length, "incident"),
    );
  };
  return (
    all.length > 0 &&
    card("Victims", chip(number(all.length)), [...Map.groupBy(all, (fault) => kindOf(fault))].map(folded))
  );
}

const heardAll = ({ at }) =>
  ms(server.coverage.judged_through) >= ms(at)
    ? empty("Every node was heard", null, "ok")
    : allClear("Every node was heard");

function listCard(title, items, list) {
  const shown = items.slice(0, SHOWN);
  return (
    items.length > 0 &&
    card(title, chip(number(items.length)), list(shown), cutNotice(shown.length, items.length, "row"))
  );
}

function timing({ time }, { at, job }) {
  const before = ms(at) - ms(time);
  if (job && !job.end) return time && ago(time);
  return time && `${duration(Math.abs(before))} ${before < 0 ? "after" : "before"} the end`;
}

function verdict({ verdict: { blame, confidence, summary, hung_s, notes }, faults, spelling, job }) {
  const [tone, title] = BLAMES[blame] ?? BLAMES.unknown;
  const culprit = faults.find((fault) => fault.role === "culprit");
  const event = culprit && (culprit.then ?? culprit.incident);
  return h(
    `section.advice.${tone}`,
    h("h2", joined(title, confidence && `${confidence} confidence`)),
    h("strong", prose(summary)),
    hung_s > 0 &&
      h(
        "p",
        `${confidence === "high" ? "The" : "If so, the"} job ${job && !job.end ? "has" : "then"} hung for ${duration(hung_s * 1000)}.`,
      ),
    notes.map((note) => h("p", prose(note))),
    spelling && h("p", h("a", { href: linkWith({ nodes: spelling }) }, `Ask about ${spelling}`)),
    event && [
      h(
        "p",
        culprit.incident.status === "resolved"
          ? "The fault has since been resolved."
          : prose(culprit.incident.next_step),
      ),
      logLines(event.evidence, event.evidence_times),
    ],
    event &&
      h(
        "p.wrap",
        h("a", { href: incidentLink(event.incident) }, "Open the incident"),
        statusChip(culprit.incident),
        flags(culprit.incident),
      ),
  );
}

/** Only the template is known of this line. The example is the fleet's first, which may be another node's. */
const rareLine = ({ template, example, nodes, time }) =>
  h(
    "div.finding",
    h("small", nodes.length > 4 ? counted(nodes.length, "node") : h("span.wrap", nodes.map(toNode))),
    logLines([template], [time]),
    example !== template && h("small", "As in: ", mono(example)),
  );

const details = ({ job, nodes, start, end, incidents, attempts }) =>
  facts([
    ["Id", mono(job.id)],
    ["User", job.user],
    ["Nodes", h("a", { href: linkTo("fleet", { find: job.id }) }, mono(nodes))],
    ["Started", when(start)],
    ["Ended", end && when(end)],
    ["Attempts", attempts > 1 && number(attempts)],
    [
      "Named by",
      incidents > 0 && h("a", { href: linkTo("incidents", { job: job.id }) }, counted(incidents, "incident")),
    ],
  ]);

function blindness({ reason, since, until }) {
  if (reason === "unknown") return "never heard from";
  if (reason === "not_yet_heard") return `first heard ${brief(until)}`;
  if (reason === "log_gap") return "log lines were lost";
  if (reason === "no_heartbeat") return "it sends no heartbeats, so silence proves nothing";
  return until ? `silent from ${brief(since)} to ${brief(until)}` : `not heard since ${brief(since)}`;
}
