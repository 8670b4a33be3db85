// One search for nodes, incidents, serials and jobs.

import { get, orRefusal } from "../api.js";
import { h } from "../dom.js";
import { incidentTable } from "../incident_parts.js";
import { card, cutNotice, empty, heading, mono, table, toNode, toSerial } from "../parts.js";
import { linkTo, nodeLink } from "../route.js";
import { inOrder } from "../words.js";
import { jobTable } from "./jobs.js";

const NODES_SHOWN = 100;
const ROWS_SHOWN = 10;
const HINT = "Give part of a node’s name, a host list, an incident’s id or words, a serial, or a job.";

export async function search({ q }) {
  if (!q) return { title: "Search", body: [heading("Search"), h("section.card", empty("Nothing asked", HINT))] };
  const [{ nodes, gpus }, found, { jobs, total }] = await Promise.all([
    get("search", { q }),
    get("incidents", { q, fold: true, order: "worst", limit: ROWS_SHOWN }),
    get("jobs", { q, limit: ROWS_SHOWN }).catch(orRefusal), // a long host list is no job
  ]);
  const shown = nodes.sort(inOrder).slice(0, NODES_SHOWN);
  const cards = [
    gpus.length > 0 && card("GPUs", null, gpuTable(gpus)),
    total > 0 && card("Jobs", null, jobTable(jobs), cutNotice(jobs.length, total, "job", linkTo("jobs", { q }))),
    nodes.length > 0 &&
      card(
        "Nodes",
        null,
        h(
          "div.pad.wrap",
          shown.map((name) => h("a.label", { href: nodeLink(name) }, name)),
        ),
        cutNotice(shown.length, nodes.length, "node", linkTo("fleet", { find: q })),
      ),
    found.total > 0 &&
      card(
        "Incidents",
        null,
        incidentTable(found.incidents),
        cutNotice(found.incidents.length, found.total, "incident", linkTo("incidents", { q })),
      ),
  ];
  return {
    title: `Search for ${q}`,
    body: [heading("Search", q), cards.some(Boolean) ? cards : h("section.card", empty("Nothing matches", HINT))],
  };
}

const gpuTable = (gpus) =>
  table(gpus, ({ node, pci }) => `${node} ${pci}`, {
    Serial: ({ serial }) => toSerial(serial),
    Node: ({ node }) => toNode(node),
    "PCI address": ({ pci }) => mono(pci),
  });
