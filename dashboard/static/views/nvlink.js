// NVLink domains, in which one tray's fault can stop all the others.

import { get } from "../api.js";
import { h } from "../dom.js";
import { incidentRows } from "../incident_parts.js";
import { arrowGroup, badge, card, cutNotice, empty, heading, pageOf } from "../parts.js";
import { linkTo } from "../route.js";
import { CAPTIONS, healthOf, isHealthy, legend, tiles } from "../tiles.js";
import { counted, inOrder, number } from "../words.js";

const LABEL = "nvlink_domain";
const DOMAINS_A_PAGE = 24;
const STATES = ["fatal", "warning", "unseen", "ok"];
const FAULTS = { condition: "fleet.nvlink", status: "unresolved", order: "worst" };

export async function nvlink({ offset = 0 }) {
  const [{ groups }, faults] = await Promise.all([get("nodes", { group: LABEL }), get("incidents", FAULTS)]);
  const domains = groups
    .filter(({ name }) => name !== null)
    .sort((a, b) => STATES.indexOf(stateOf(a)) - STATES.indexOf(stateOf(b)) || inOrder(a.name, b.name));
  const [shown, footer] = pageOf(domains, offset, "domain", DOMAINS_A_PAGE);
  const whole = domains.filter((domain) => stateOf(domain) === "ok").length;
  const none = empty("No NVLink domain is known", [
    "A node is in one if NVML says so, or if it has the label ",
    h("code", LABEL),
    ".",
  ]);
  return {
    title: "NVLink",
    body: [
      heading(
        "NVLink domains",
        domains.length
          ? `${number(whole)} of ${counted(domains.length, "domain")} ${whole === 1 ? "has" : "have"} only healthy nodes.`
          : "Nodes that share one NVLink fabric.",
      ),
      faults.total > 0 &&
        card(
          "Faults that span a domain",
          null,
          incidentRows(faults.incidents),
          cutNotice(faults.incidents.length, faults.total, "incident", linkTo("incidents", FAULTS)),
        ),
      card(
        "Domains",
        null,
        domains.length ? [h("div.domains.numbered", arrowGroup("Nodes"), shown.map(domain)), legend(), footer] : none,
      ),
    ],
  };
}

const stateOf = ({ nodes }) =>
  nodes.every(isHealthy)
    ? "ok"
    : (["fatal", "warning"].find((each) => nodes.some((node) => node.health === each)) ?? "unseen");

function domain({ name, nodes }) {
  return h(
    "div.rack",
    { "data-key": name, "data-section": true },
    h("h3", badge(stateOf({ nodes }), h("span", { "data-tip": name }, name)), h("small", healthOf(nodes))),
    tiles(nodes, CAPTIONS.numbered),
  );
}
