// The fleet at a glance.

import { get, orRefusal } from "../api.js";
import { Period, hoursSwitcher } from "../charts/period.js";
import { barChart } from "../charts/plots.js";
import { h } from "../dom.js";
import { field, filters, select } from "../forms.js";
import { incidentRows } from "../incident_parts.js";
import { allClear, badge, card, chip, cutNotice, empty, heading, pager, refusal } from "../parts.js";
import { linkTo, linkWith } from "../route.js";
import { isJudging, defaultUntil } from "../server.js";
import { hasFault, isHealthy, isKnown, legend, tileMap } from "../tiles.js";
import { HOUR, brief, iso, ms, now } from "../times.js";
import { counted, inOrder, number } from "../words.js";

const INCIDENTS_SHOWN = 30;
const TILES_A_PAGE = 2048;
const SEVERITIES = ["fatal", "warning", "info"];
const UNRESOLVED = { status: "unresolved", order: "worst" };

const STATE_TESTS = new Map([
  ["ok", isHealthy],
  ["fatal", (node) => node.health === "fatal"],
  ["warning", (node) => node.health === "warning"],
  ["unseen", (node) => !isKnown(node)],
]);

export async function fleet({ group = "rack", hours = 24, show, find = "", offset = 0 }) {
  const [overview, open, buckets, found] = await Promise.all([
    get("nodes", { group }),
    get("incidents", { ...UNRESOLVED, fold: true, limit: INCIDENTS_SHOWN }),
    get("timeline", { hours, until: defaultUntil(), fold: true }),
    find && get("search", { q: find }).catch(orRefusal),
  ]);
  const nodes = overview.groups.flatMap((each) => each.nodes);
  const groupings = Object.fromEntries([group, ...overview.labels].sort().map((label) => [label, `By ${label}`]));
  const tools = filters(
    field("find", "Find a node", find, "Name, host list, serial or job"),
    select("group", "Group by", groupings, group),
  );
  const fatal = nodes.filter((node) => node.health === "fatal" && needsAttention(node)).length;
  const map = found.refusal
    ? refusal(found.refusal)
    : nodeMap(overview.groups, group, matcher(show, find, found), Number(offset));
  return {
    title: fatal ? `(${fatal}) Fleet` : "Fleet",
    body: [
      heading("Fleet", verdict(nodes, open)),
      h("div.stats", stats(nodes, show)),
      h(
        "div.split.lead.screenful",
        openIncidents(open),
        h("div.column-of-cards", card("Nodes", tools, map, nodes.length > 0 && legend()), timeline(buckets, hours)),
      ),
    ],
  };
}

const needsAttention = (node) => hasFault(node) && !node.verifying && !node.drill;

function verdict(nodes, open) {
  if (!nodes.length) return "Waiting for the first node.";
  const [troubled, unknown] = [nodes.filter(needsAttention).length, nodes.filter((node) => !isKnown(node)).length];
  const incidents = `${counted(open.total, "unresolved incident")}.`;
  if (!isJudging()) return `Nothing is being judged, so no node is known to be healthy. ${incidents}`;
  if (unknown === nodes.length) return `No node is being heard. ${incidents}`;
  const faults = troubled
    ? `${number(troubled)} of ${counted(nodes.length, "node")} ${troubled === 1 ? "needs" : "need"} attention`
    : `No node ${unknown ? "that is heard " : ""}has a fault that needs attention`;
  return `${faults}${unknown ? `, and ${number(unknown)} cannot be seen` : ""}. ${incidents}`;
}

function stats(nodes, show) {
  const titles = { ok: "Healthy", fatal: "Fatal", warning: "Warning", unseen: "Unknown" };
  return [...STATE_TESTS].map(([state, test]) => {
    const some = nodes.filter(test);
    const waiting = some.filter((node) => node.health === state && !needsAttention(node)).length;
    const rest =
      state === "ok"
        ? ` of ${counted(nodes.length, "node")}`
        : `${some.length === 1 ? " node" : " nodes"}${waiting ? `, ${number(waiting)} with nothing to do` : ""}`;
    return h(
      `a.stat.${state}.${some.length ? "" : "none"}`,
      {
        href: linkWith({ show: show === state ? null : state, offset: null }),
        "data-key": state,
        "aria-current": show === state && "true",
      },
      badge(state === "ok" && !some.length ? "idle" : state, titles[state]),
      h("div", h("strong", number(some.length)), h("span.faint", rest)),
    );
  });
}

/** The server finds nodes by name, host list, serial and job. A group's own name matches too. */
function matcher(show, find, found) {
  const names = new Set(found.nodes);
  const isFound = (node, group) =>
    !find || names.has(node.name) || group.name?.toLowerCase().includes(find.toLowerCase());
  return (node, group) => (STATE_TESTS.get(show)?.(node) ?? true) && isFound(node, group);
}

function nodeMap(all, label, wanted, offset) {
  if (!all.length)
    return empty("No node has reported yet", [
      "Run ",
      h("code", "kernwatch ship"),
      " on each node, and it appears here.",
    ]);
  const groups = all
    .map((group) => ({ ...group, shown: group.nodes.filter((node) => wanted(node, group)) }))
    .filter((group) => group.shown.length)
    .sort((a, b) => (a.name === null) - (b.name === null) || inOrder(a.name, b.name));
  const total = groups.reduce((sum, group) => sum + group.shown.length, 0);
  if (!total) return empty("No node matches", h("a", { href: linkWith({ show: null, find: null }) }, "Show all nodes"));
  if (total <= TILES_A_PAGE) return tileMap(groups, label, total);
  const pages = worstFirst(groups);
  const at = pages[offset] ? offset : 0;
  const to = (page) => pages[page] && linkWith({ offset: page || null });
  return [
    tileMap(pages[at], label, total),
    pager(`Page ${at + 1} of ${pages.length}, worst first`, ["Previous", to(at - 1)], ["Next", to(at + 1)]),
  ];
}

/** Higher is worse: unknown, then faults with nothing to do, then those that need attention. */
function trouble(node) {
  if (!hasFault(node)) return isKnown(node) ? 0 : 1;
  return (needsAttention(node) ? 4 : 2) + (node.health === "fatal" ? 1 : 0);
}

/** More tiles than a screen holds come in pages, so that no trouble lies out of sight below sound racks. */
function worstFirst(groups) {
  const pieces = groups.flatMap((group) => {
    const shown = group.shown.sort((a, b) => trouble(b) - trouble(a));
    return Array.from({ length: Math.ceil(shown.length / TILES_A_PAGE) }, () => ({
      ...group,
      shown: shown.splice(0, TILES_A_PAGE),
    }));
  });
  const pages = [];
  let room = 0;
  for (const piece of pieces.sort((a, b) => trouble(b.shown[0]) - trouble(a.shown[0]))) {
    if (piece.shown.length > room) {
      pages.push([]);
      room = TILES_A_PAGE;
    }
    pages.at(-1).push(piece);
    room -= piece.shown.length;
  }
  return pages;
}

function timeline(buckets, hours) {
  const step = (hours * HOUR) / buckets.length;
  const bar = (bucket) => {
    const [since, until] = [iso(bucket.start), iso(ms(bucket.start) + step)];
    const present = SEVERITIES.filter((severity) => bucket[severity]);
    const tip = `${brief(since)}\n${present.map((severity) => `${number(bucket[severity])} ${severity}`).join(", ")}`;
    const parts = Object.fromEntries(present.map((severity) => [severity, bucket[severity]]));
    return { since, until, tip, parts, href: linkTo("incidents", { since, until, began: true }) };
  };
  const totals = SEVERITIES.map((severity) =>
    badge(severity, `${number(buckets.reduce((sum, bucket) => sum + bucket[severity], 0))} ${severity}`),
  );
  const period = new Period(buckets[0].start, Math.max(ms(defaultUntil() ?? now()), ms(buckets.at(-1).start) + step));
  return card(
    "Timeline",
    [h("div.legend", totals), hoursSwitcher(hours)],
    h("div.pad", barChart("Incidents opened", period, buckets.map(bar))),
  );
}

function openIncidents({ incidents, total }) {
  const all = linkTo("incidents", UNRESOLVED);
  const body = total
    ? [incidentRows(incidents), cutNotice(incidents.length, total, "incident", all)]
    : allClear("No open incidents", "Faults appear here as they happen, worst first.");
  return h(
    "div.side",
    card("Open incidents", total > 0 && [chip(number(total)), h("a", { href: all }, "View all")], body),
  );
}
