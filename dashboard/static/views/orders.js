// What operators have taken, muted or put in maintenance.

import { get } from "../api.js";
import { h } from "../dom.js";
import { incidentRows } from "../incident_parts.js";
import { card, chip, command, cutNotice, empty, heading, labelChips, pageOf, table, toNode } from "../parts.js";
import { linkTo } from "../route.js";
import { ago, brief } from "../times.js";
import { joined, number, quoted } from "../words.js";

const ROWS_A_PAGE = 25;

export async function orders({ offset = 0 }) {
  const { acknowledged, acknowledged_total, maintenance, mutes } = await get("orders");
  const section = (title, count, body, example) =>
    card(title, count > 0 && chip(number(count)), body, h("footer", command(example)));
  const taken = [
    incidentRows(acknowledged, acknowledged.map(taker)),
    cutNotice(acknowledged.length, acknowledged_total, "incident", linkTo("incidents", { status: "unresolved" })),
  ];
  return {
    title: "On call",
    body: [
      heading(
        "On call",
        "What operators have taken, muted or put in maintenance. The dashboard changes nothing, so each has its command.",
      ),
      h(
        "div.split.lead",
        section(
          "Acknowledged",
          acknowledged_total,
          acknowledged_total ? taken : empty("No incident is acknowledged"),
          "ack INCIDENT",
        ),
        h(
          "div.column-of-cards",
          section(
            "Maintenance",
            maintenance.length,
            windows(maintenance, offset),
            "maintenance --node HOSTS --for 2h --reason TEXT",
          ),
          section("Mutes", mutes?.length, muteTable(mutes), "mute --label rack=r12 --for 2h --reason TEXT"),
        ),
      ),
    ],
  };
}

function taker({ orders: all }) {
  const ack = all.findLast((order) => order.kind === "ack");
  return ack && joined(`Taken ${ago(ack.time)}`, ack.by, ack.reason);
}

const SHARED_COLUMNS = {
  Until: ({ until }) => h("div.stack.nowrap", brief(until), h("small", ago(until))),
  Reason: ({ reason, by }) => h("div.stack", reason, h("small", by)),
};

function windows(all, offset) {
  if (!all.length) return empty("No node is in maintenance");
  const [shown, footer] = pageOf(all, offset, "node", ROWS_A_PAGE);
  const columns = {
    Node: ({ node }) => h("span.name", toNode(node)),
    ...SHARED_COLUMNS,
    "To end it": ({ node }) => command(`maintenance --node ${quoted(node)} --end`),
  };
  return [table(shown, ({ node }) => node, columns), all.length > shown.length && footer];
}

function muteTable(mutes) {
  if (!mutes) return empty("This server cannot read mutes", [command("mute"), " lists them."], "unseen");
  if (!mutes.length) return empty("Nothing is muted");
  const flags = ({ nodes, labels }) => [
    nodes && `--node ${quoted(nodes)}`,
    ...Object.entries(labels).map((pair) => `--label ${quoted(pair.join("="))}`),
  ];
  return table(mutes, ({ id }) => id, {
    What: ({ nodes, labels }) => h("div.wrap", nodes, labelChips(labels)),
    ...SHARED_COLUMNS,
    "To end it": (mute) => command(`mute ${flags(mute).filter(Boolean).join(" ")} --end`),
  });
}
