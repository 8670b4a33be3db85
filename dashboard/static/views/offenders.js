// The parts that fail most.

import { apiLink, get, orRefusal } from "../api.js";
import { h } from "../dom.js";
import { field, filters, timeField } from "../forms.js";
import {
  age,
  allClear,
  chip,
  command,
  empty,
  heading,
  logLines,
  offsetPager,
  refusal,
  switcher,
  toNode,
} from "../parts.js";
import { incidentLink } from "../route.js";
import { absolute } from "../times.js";
import { ACTIONS, capital, codeName, counted, joined, number, quoted } from "../words.js";

const PARTS_A_PAGE = 20;
const EXPORTED = 1000;
const PERIODS = { "": "All on record", "30 days ago": "30 d", "7 days ago": "7 d", "1 day ago": "24 h" };
const NOUNS = { gpu: "GPU", dimm: "DIMM", cpu: "CPU", nvswitch: "NVSwitch", pcie_device: "PCIe device" };

const nounOf = (kind) => (Object.hasOwn(NOUNS, kind) ? NOUNS[kind] : kind.replaceAll("_", " "));

export async function offenders({ kind = "gpu", since = "", until, serial, offset = 0 }) {
  const asked = { kind, since, until, serial };
  const page = await Promise.all([
    get("offenders", { ...asked, offset, limit: PARTS_A_PAGE }),
    get("offenders/kinds", { since, until }),
  ])
    .then(([items, counts]) => ({ items, counts, total: serial ? items.length : counts[kind] }))
    .catch(orRefusal);
  const { counts = {} } = page;
  const kinds = new Set(["gpu", "port", ...Object.keys(counts).filter((each) => counts[each]), kind]);
  const tabs = switcher(
    "Kind of part",
    "kind",
    Object.fromEntries([...kinds].map((each) => [each, capital(nounOf(each))])),
    kind,
    { serial: null },
  );
  const form = filters(
    field("serial", "Serial", serial),
    timeField("since", "Since", since),
    timeField("until", "Until", until),
  );
  const download = {
    href: apiLink("offenders.csv", { ...asked, limit: EXPORTED }),
    download: "kernwatch-offenders.csv",
  };
  return {
    title: "Offenders",
    body: [
      heading(
        "Offenders",
        "The parts that fail most, across reboots and moves. Open one for its evidence.",
        switcher("Period", "since", PERIODS, since, { until: null }),
      ),
      h(
        "section.card",
        h(
          "header",
          tabs,
          h(
            "div.tools",
            form,
            page.total > 0 &&
              h("a.button", download, page.total > EXPORTED ? `Export the worst ${number(EXPORTED)}` : "Export CSV"),
          ),
        ),
        results(page, nounOf(kind), serial, offset),
      ),
    ],
  };
}

function results({ refusal: problem, items, total }, noun, serial, offset) {
  if (problem) return refusal(problem);
  if (!total) return serial ? empty("No fault is on record for this serial") : allClear(`No ${noun} has failed`);
  return [
    items.map((part) => offender(part, Boolean(serial))),
    offsetPager(offset, items.length, total, "part", PARTS_A_PAGE),
  ];
}

function offender(part, open) {
  const { kind, name, device, nodes, boots, codes, incidents, faults } = part;
  const isPort = kind === "port";
  const about = isPort
    ? joined(device.interface, device.pci, counted(incidents, "incident"))
    : joined(device.model, kind !== "node" && nodes.join(", "), counted(boots, "boot"), codes.map(codeName).join(", "));
  return h(
    "details.offender.foldable",
    { "data-key": name, open },
    h(
      "summary.row",
      h(
        "div.stack",
        h("code.title", name),
        h("small", about),
        part.action === "service_hardware" && h("div", chip(ACTIONS[part.action], "open")),
      ),
      h(
        "div.stack.end",
        h("b", isPort ? counted(part.occurrences, "drop") : counted(part.failures, "failure")),
        h("small", age(part.last_seen)),
      ),
    ),
    h("ol.steps", faults.map(fault)),
    faults.length < incidents && h("p.strip", `The latest ${faults.length} of ${counted(incidents, "incident")}.`),
    device.serial &&
      h("p.strip", "Its whole record, for a return: ", command(`offenders --serial ${quoted(device.serial)}`)),
  );
}

const fault = ({ incident, time, node, summary, evidence, failures }) =>
  h(
    "li",
    h("a.title", { href: incidentLink(incident) }, summary),
    h(
      "small",
      toNode(node),
      time && ` · ${absolute(time)}`,
      failures.length > 1 && ` · ${counted(failures.length, "failure")}`,
    ),
    logLines(evidence.slice(0, 1)),
  );
