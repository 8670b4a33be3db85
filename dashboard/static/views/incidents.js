// Searching the incidents.

import { get, orRefusal } from "../api.js";
import { subsystems } from "../conditions.js";
import { h } from "../dom.js";
import { field, filters, select, timeField } from "../forms.js";
import { incidentTable } from "../incident_parts.js";
import { allClear, empty, heading, pager, refusal } from "../parts.js";
import { linkTo, linkWith } from "../route.js";
import { counted, number } from "../words.js";

const STATUSES = {
  "": "Any status",
  unresolved: "Unresolved",
  open: "Open",
  verifying: "Verifying",
  resolved: "Resolved",
};
const SEVERITIES = { "": "Any severity", fatal: "Fatal", warning: "Warning", info: "Info" };
const ORDERS = { "": "Newest first", worst: "Most urgent first" };
// Filters that links set, and that have no field.
const OTHERS = {
  node: "Node",
  code: "Xid",
  job: "Job",
  fleet: "Members of",
  began: "Began in the period",
  limit: "A page",
};

export async function incidents({ unfold, ...parameters }) {
  const { q, nodes, status, severity, condition, since, until, order } = parameters;
  const fold = !unfold && !parameters.fleet;
  const [page, kinds] = await Promise.all([get("incidents", { ...parameters, fold }).catch(orRefusal), subsystems()]);
  const form = filters(
    field("q", "Search", q, "Text, id, serial or job"),
    field("nodes", "Nodes", nodes, "Nodes: gpu-[001-064]"),
    select("status", "Status", STATUSES, status),
    select("severity", "Severity", SEVERITIES, severity),
    select("condition", "Kind", { "": "Any kind", ...kinds }, condition),
    timeField("since", "Since", since, "Since: 2 days ago"),
    timeField("until", "Until", until),
    select("order", "Order", ORDERS, order),
  );
  const others = Object.entries(OTHERS).map(
    ([name, title]) => parameters[name] && removable(name, name === "began" ? title : `${title}: ${parameters[name]}`),
  );
  return {
    title: "Incidents",
    body: [
      heading("Incidents", "One for each fault, however many lines it logged."),
      h(
        "section.card",
        h("header", form, others.some(Boolean) && h("div.wrap.whole-line", others)),
        folding(page, unfold),
        results(page, parameters),
      ),
    ],
  };
}

const removable = (name, text) =>
  h(
    "a.label.removable",
    { href: linkWith({ [name]: null, cursor: null }), "aria-label": `Remove the filter ${text}` },
    text,
  );

function folding({ folded }, unfold) {
  const toggle = (text, value) => h("a", { href: linkWith({ unfold: value, cursor: null }), "data-key": "fold" }, text);
  if (unfold) return h("p.strip", "Each member of a fleet incident has a row of its own. ", toggle("Fold", null));
  return folded > 0 && h("p.strip", `Fleet incidents stand for ${counted(folded, "member")}. `, toggle("Unfold", 1));
}

function results(page, parameters) {
  if (page.refusal) return refusal(page.refusal);
  if (!page.total) {
    return Object.keys(parameters).length
      ? empty("No incident matches", h("a", { href: linkTo("incidents") }, "Clear the filters"))
      : allClear("No incidents yet", "Nothing has gone wrong since the history began.");
  }
  return [
    incidentTable(page.incidents),
    pager(
      `${number(page.incidents.length)} of ${counted(page.total, "incident")}`,
      ["First page", parameters.cursor && linkWith({ cursor: null })],
      ["Next page", page.next && linkWith({ cursor: page.next })],
    ),
  ];
}
