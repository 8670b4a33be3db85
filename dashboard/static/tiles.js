// Nodes as tiles, in groups.

import { h } from "./dom.js";
import { arrowGroup } from "./parts.js";
import { nodeLink } from "./route.js";
import { isJudging } from "./server.js";
import { counted, inOrder, number } from "./words.js";

const NAMED_UP_TO = 24; // so few tiles have room for their names
const NUMBERED_UP_TO = 96; // and these for the number that ends them
const DENSE_FROM = 600;
const WIDE_ABOVE = 96; // a group with more tiles takes a whole row

export const CAPTIONS = { named: (name) => name, numbered: (name) => name.split(".")[0].match(/\d{1,4}$|.{0,3}$/)[0] };
const LEGEND = {
  ok: "Healthy",
  info: "Note",
  warning: "Warning",
  fatal: "Fatal",
  "fatal.pale": "Pale: looks repaired, or a drill",
  maintenance: "Maintenance",
  unseen: "Unknown",
};

export const isUnheard = (node) => Boolean(node.presence) && !node.unjudged;
export const isKnown = (node) => !node.presence && isJudging();
export const hasFault = (node) => node.health === "warning" || node.health === "fatal";
export const isHealthy = (node) => isKnown(node) && !hasFault(node);

/** Why nothing is known of a node now, if that is so. */
export function absenceOf(node) {
  if (node.presence === "left") return "Its shipper was stopped";
  if (isUnheard(node)) return "Not heard from";
  return !isKnown(node) && "Heard, but not being judged";
}

/** Each group has `nodes`, and `shown`: those of them to draw. Its count is of all. */
export function tileMap(groups, label, total) {
  const size = tileSize(total);
  return h(
    `div.racks.${size}`,
    arrowGroup("Nodes"),
    groups.map((group) => rack(group, label, CAPTIONS[size])),
  );
}

function tileSize(total) {
  if (total <= NAMED_UP_TO) return "named";
  if (total <= NUMBERED_UP_TO) return "numbered";
  return total < DENSE_FROM ? "" : "dense";
}

export function healthOf(nodes) {
  const healthy = nodes.filter(isHealthy).length;
  if (!nodes.some(isKnown)) return `${number(nodes.length)} unknown`;
  return healthy < nodes.length
    ? `${number(healthy)} of ${number(nodes.length)} healthy`
    : counted(nodes.length, "node");
}

function rack({ name, nodes, shown }, label, caption) {
  return h(
    `div.rack.${name === null || shown.length > WIDE_ABOVE ? "wide" : ""}`,
    { "data-key": name, "data-section": true },
    h("h3", h("span", name ?? `No ${label} label`), h("small", healthOf(nodes))),
    tiles(shown, caption),
  );
}

export const tiles = (nodes, caption) =>
  h(
    "div.tiles",
    nodes.toSorted((a, b) => inOrder(a.name, b.name)).map((node) => tile(node, caption)),
  );

/** Built by hand, since there are thousands. */
function tile(node, caption) {
  const { name, health = "ok", verifying, drill, acknowledged, maintenance, summary } = node;
  const link = document.createElement("a");
  const absence = absenceOf(node);
  const remarks = [health, verifying && "looks repaired", drill && "a drill", acknowledged && "acknowledged"];
  const fault = summary && `${remarks.filter(Boolean).join(", ")}: ${summary}`;
  const state = hasFault(node) ? health : maintenance ? "maintenance" : absence ? "unseen" : health;
  link.className = `tile ${state}${absence ? " dashed" : ""}${hasFault(node) && (verifying || drill) ? " pale" : ""}`;
  link.href = nodeLink(name);
  link.tabIndex = -1;
  link.ariaLabel = [name, fault, absence, !fault && !absence && "Healthy", maintenance && "In maintenance"]
    .filter(Boolean)
    .join("\n");
  if (caption) link.append(h("span", caption(name)));
  return link;
}

export const legend = () =>
  h(
    "footer.legend",
    Object.entries(LEGEND).map(([state, text]) => h("span", h(`span.swatch.${state}`), text)),
  );
