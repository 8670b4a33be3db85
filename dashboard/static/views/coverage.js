// What kernwatch can see, and what it cannot.

import { get } from "../api.js";
import { blindConditions } from "../conditions.js";
import { h } from "../dom.js";
import { incidentRows } from "../incident_parts.js";
import { allClear, card, chip, commands, cutNotice, heading, pageOf, prose, stat, table, toNode } from "../parts.js";
import { linkTo } from "../route.js";
import { isJudging, server } from "../server.js";
import { absenceOf, isUnheard } from "../tiles.js";
import { absolute, ago } from "../times.js";
import { inOrder, number } from "../words.js";

const NODES_A_PAGE = 25;

export async function coverage({ offset = 0 }) {
  const blind = { condition: await blindConditions(), status: "unresolved", order: "worst" };
  const [{ groups }, gaps] = await Promise.all([get("nodes"), get("incidents", { ...blind, fold: true })]);
  const { expected, heard, judged, judged_through, problem } = server.coverage;
  const unheard = groups.flatMap(({ name, nodes }) => nodes.filter(isUnheard).map((node) => ({ ...node, rack: name })));
  const [shown, footer] = pageOf(
    unheard.sort((a, b) => inOrder(a.name, b.name)),
    offset,
    "node",
    NODES_A_PAGE,
  );
  const columns = {
    Node: (node) => h("div.wrap", toNode(node.name), node.maintenance && chip("Maintenance")),
    Rack: (node) => node.rack,
    Why: absenceOf,
  };
  const tone = !isJudging() ? "warning" : expected && judged === expected ? "ok" : "unseen";
  const verdict = {
    warning: "Faults may be going unseen",
    ok: "Every node is heard and judged",
    unseen: "Some nodes cannot be seen",
  };
  return {
    title: "Coverage",
    body: [
      heading("Coverage", "A node is called healthy only if it is heard and its log is judged."),
      h(
        `section.advice.${tone}`,
        h("strong", groups.length ? verdict[tone] : "No node has reported yet"),
        problem && h("p", prose(problem)),
      ),
      h(
        "div.stats",
        stat("Expected", number(expected), "heard once, or in the inventory"),
        stat("Heard", number(heard), "their shippers are reporting"),
        stat("Judged", number(judged), "a fault would be an incident by now"),
        stat(
          "Judged through",
          judged_through ? ago(judged_through) : "Never",
          judged_through && absolute(judged_through),
        ),
      ),
      h(
        "div.split",
        card(
          "Nodes that are not heard",
          null,
          shown.length ? [table(shown, (node) => node.name, columns), footer] : allClear("None"),
        ),
        h(
          "div.column-of-cards",
          card(
            "Gaps in what is read",
            null,
            gaps.total
              ? [
                  incidentRows(gaps.incidents),
                  cutNotice(gaps.incidents.length, gaps.total, "incident", linkTo("incidents", blind)),
                ]
              : allClear("None reported"),
          ),
          card(
            "Commands",
            null,
            commands([
              ["Find what is broken", "doctor"],
              ["Retire a node that is gone for good", "forget NODE"],
            ]),
          ),
        ),
      ),
    ],
  };
}
