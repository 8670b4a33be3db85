// Lines that no rule reads, and that set some nodes apart from the rest.

import { getSlow, orRefusal } from "../api.js";
import { h } from "../dom.js";
import { filters, timeField } from "../forms.js";
import { age, badge, chip, empty, heading, logLines, pager, refusal, sinceSwitcher } from "../parts.js";
import { linkTo, linkWith } from "../route.js";
import { absolute } from "../times.js";
import { counted, joined, number } from "../words.js";

const [FEW, MANY] = [25, 500];
const REASONS = { new: "New to the fleet", few_nodes: "On few nodes" };

export async function unusual({ since = "", limit = FEW }) {
  const answer = await getSlow("unusual", { since, limit }).catch(orRefusal);
  const about = answer.lines && ` Among ${counted(answer.nodes, "node")} since ${absolute(answer.since)}.`;
  return {
    title: "Unusual lines",
    body: [
      heading(
        "Unusual lines",
        `No rule reads these, so they open no incident.${about ?? ""}`,
        filters(timeField("since", "Since", since)),
        sinceSwitcher(since, 14),
      ),
      h("section.card", answer.refusal ? refusal(answer.refusal) : results(answer, Number(limit))),
    ],
  };
}

function results({ lines, total, overflowed }, limit) {
  return [
    total
      ? lines.map(finding)
      : empty("No line stands out", "Lines that no rule reads are compared across nodes and days."),
    total > 0 &&
      pager(`${number(lines.length)} of ${counted(total, "kind")} of line`, [
        "Show more",
        lines.length < total && limit < MANY && linkWith({ limit: MANY }),
      ]),
    overflowed.length > 0 &&
      h(
        "footer",
        `${counted(overflowed.length, "node")} logged more kinds of line than are kept, such as ${overflowed[0]}.`,
      ),
  ];
}

function finding(line) {
  const { template, example, trouble, reasons, nodes, node_count, count, first_seen, last_seen, rule } = line;
  return h(
    "div.finding",
    { "data-key": template },
    h(
      "div.wrap",
      trouble && badge("warning", "Looks like trouble"),
      reasons.map((reason) => chip(REASONS[reason] ?? `Only with ${reason} ${line[reason]}`, "open")),
      h("a.clipped", { href: linkTo("fleet", { find: nodes }) }, nodes),
      h(
        "small.end",
        joined(counted(node_count, "node"), counted(count, "line")),
        " · first ",
        age(first_seen),
        " · last ",
        age(last_seen),
      ),
    ),
    logLines([example]),
    h("details", h("summary", "A rule to start from"), h("pre.command", rule)),
  );
}
