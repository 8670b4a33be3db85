// An incident as a row, a table or advice. What any of them says to do follows its status.

import { h } from "./dom.js";
import { age, arrowGroup, badge, chip, mark, prose, table, toNode, whenStacked } from "./parts.js";
import { incidentLink } from "./route.js";
import { ACTIONS, capital, counted } from "./words.js";

export const isFleet = (event) => event.node === "*";

/** An event lists only so many members. */
export function placeOf(event) {
  if (!isFleet(event)) return event.node;
  const nodes = counted(new Set(event.members.map((member) => member.node)).size, "node");
  return event.count > event.members.length ? `${nodes} or more` : nodes;
}

function todo({ status, synthetic, action }) {
  if (status === "resolved") return "Nothing: it is resolved";
  if (synthetic) return "Nothing: it is a drill";
  return status === "verifying" ? "Wait: it looks repaired" : (ACTIONS[action] ?? action);
}

const needsAction = (event) => event.status === "open" && !event.synthetic && event.action !== "none";

export const statusChip = ({ status }) => chip(capital(status), status);
export const flags = (event) => [
  event.synthetic && chip("Drill"),
  event.status !== "resolved" && [event.acknowledged && chip("Acknowledged"), event.maintenance && chip("Maintenance")],
];

/** The closing "(Xid 79)" stays on one line. */
function summaryOf({ summary }) {
  const [, words, code] = summary.match(/^(.*?)(\(S?Xid \d+\))?$/s);
  return [words, code && h("span.nowrap", code)];
}

function incidentRow(event, remark) {
  const advice = (event.action !== "none" || event.status !== "open") && ` · ${todo(event)}`;
  return h(
    `a.row.${event.status === "open" && !event.synthetic ? "" : "calm"}`,
    { href: incidentLink(event.incident), tabindex: -1 },
    mark(event.severity),
    h(
      "div.stack",
      h("span.title", summaryOf(event)),
      h("small", h("b", placeOf(event)), advice),
      remark && h("small", remark),
    ),
    h("div.stack.end", age(event.first_seen), flags(event)),
  );
}

/** `remarks` has a further line for each, if any. */
export const incidentRows = (events, remarks = []) =>
  h(
    "div.rows",
    arrowGroup("Incidents"),
    events.map((event, index) => incidentRow(event, remarks[index])),
  );

export const incidentTable = (events, { withNode = true } = {}) =>
  table(events, (event) => event.incident, {
    Severity: (event) => badge(event.severity),
    Incident: (event) =>
      h(
        "div.stack",
        h("a.title", { href: incidentLink(event.incident) }, summaryOf(event)),
        h("small", `${event.incident.slice(0, 8)} · ${event.condition}`),
      ),
    ...(withNode && { Node: (event) => h("span.name", isFleet(event) ? placeOf(event) : toNode(event.node)) }),
    Action: (event) => h(`span.${needsAction(event) ? "" : "faint"}`, todo(event)),
    Status: (event) => h("div.wrap", statusChip(event), flags(event)),
    Began: (event) => whenStacked(event.first_seen),
  });

/** A member's own advice blames its node, so that of its fleet incident takes its place. */
export function advice(event, fleet) {
  const { status, severity, synthetic, action, note, runbook } = event;
  const givesWay = fleet && fleet.status !== "resolved" && (fleet.severity === "fatal" || severity !== "fatal");
  const { next_step } = givesWay ? fleet : event;
  const tone = status === "resolved" ? "ok" : status === "open" && !synthetic ? severity : "info";
  const steps = status === "verifying" ? `If the fault returns: ${next_step || ACTIONS[action]}` : next_step;
  return h(
    `section.advice.${tone}`,
    h("h2", "What to do"),
    h("strong", givesWay && status === "open" ? "Start from the fleet incident" : todo(event)),
    note && h("p", prose(note)),
    status !== "resolved" && !synthetic && h("p", prose(steps)),
    /^https?:\/\//i.test(runbook) && h("p", h("a", { href: runbook, rel: "noreferrer" }, "Open the runbook")),
  );
}
