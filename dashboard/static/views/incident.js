// One incident: what happened, what to do, its cascade and its evidence.

import { get, orRefusal } from "../api.js";
import { dropList, linkTraces } from "../charts/links.js";
import { Period } from "../charts/period.js";
import { describe } from "../conditions.js";
import { h } from "../dom.js";
import { advice, flags, incidentRows, isFleet, placeOf, statusChip } from "../incident_parts.js";
import {
  badge,
  card,
  chip,
  commands,
  facts,
  heading,
  labelChips,
  logLines,
  mono,
  pageOf,
  prose,
  toJob,
  toNode,
  toSerial,
  when,
} from "../parts.js";
import { incidentLink, linkTo, nodeLink } from "../route.js";
import { defaultUntil } from "../server.js";
import { HOUR, MINUTE, absolute, ago, duration, iso, ms, now } from "../times.js";
import {
  ACTIONS,
  adapterName,
  capital,
  codeName,
  counted,
  inOrder,
  joined,
  number,
  portName,
  quoted,
} from "../words.js";

const MEMBERS_A_PAGE = 300;
const ORDERS = { ack: "Acknowledged", resolve: "Resolved", forget: "Node retired", maintenance: "Put in maintenance" };

export async function incident({ id = "none", offset = 0 }) {
  const about = await get(`incidents/${encodeURIComponent(id)}`);
  const { incident: event, events, fleet, cascade: steps } = about;
  const where = isFleet(event) ? placeOf(event) : toNode(event.node);
  const began = event.first_seen && ` · began ${ago(event.first_seen)}`;
  return {
    title: event.summary,
    body: [
      heading(event.summary, [badge(event.severity), statusChip(event), flags(event), h("span", where, began)]),
      h(
        "div.split",
        h(
          "div.column-of-cards",
          advice(event, fleet),
          fleet && card("Part of a fleet incident", null, incidentRows([fleet])),
          await linkCard(event, offset),
          steps.length > 0 && card("Cascade", null, cascade(event, steps)),
          about.members.length > 0 && members(event, about.members, offset),
          event.evidence.length > 0 && card("Evidence", null, logLines(event.evidence, event.evidence_times)),
          card("Commands", null, actions(event)),
        ),
        h(
          "div.column-of-cards",
          card("Details", null, details(event, about.last_seen)),
          event.orders.length > 0 && card("Operators", null, h("ol.steps", event.orders.map(order))),
          card("Changes", null, changes(events)),
        ),
      ),
    ],
  };
}

/** The port's ups and downs, from before the incident began until it ended. */
async function linkCard({ condition, node, device, status, first_seen, time }, offset) {
  if (!first_seen || (await describe(condition))?.subsystem !== "Link") return null;
  const until = status === "resolved" ? iso(ms(time) + MINUTE) : defaultUntil();
  const hours = Math.min(24 * 366, Math.ceil((1.2 * (ms(until ?? now()) - ms(first_seen))) / HOUR) || 1);
  const about = await get("node", { name: node, hours, until }).catch(orRefusal);
  const name = ["pci", "interface", "ib_device"].find((each) => device[each]);
  const own = about.links?.filter(
    ({ port }) => name && port[name] === device[name] && (port.port ?? 1) === (device.port ?? 1),
  );
  if (!own?.length) return null;
  const period = new Period(about.since, about.until);
  const more = h(
    "a",
    { href: linkTo("node", { name: node, hours, until, port: portName(own[0].port) }) },
    "Zoom on the node’s page",
  );
  return card("Link", more, linkTraces(own, period, about.unheard), dropList(own, period, about.unheard, offset));
}

function cascade(event, steps) {
  const step = ({ code, summary, meaning, time, devices, line }) => {
    const role = code === event.code ? "Probable cause" : !event.related.includes(code) && "Logged nearby";
    const offset = time && (ms(time) - ms(event.first_seen)) / 1000;
    const where = devices.length > 2 ? counted(devices.length, "device") : devices.join(", ");
    return h(
      `li.${code === event.code ? "cause" : ""}`,
      h(
        "div.wrap",
        h("code", codeName(code)),
        h("b", capital(summary ?? "not in the catalogue")),
        role && chip(role, code === event.code ? "open" : ""),
        time && h("small.end", `${where} · ${offset < 0 ? "" : "+"}${offset.toFixed(3)} s`),
      ),
      meaning && h("p", prose(meaning)),
      line && logLines([line], [time]),
    );
  };
  return h("ol.steps", steps.map(step));
}

function members(event, all, offset) {
  const sorted = all.toSorted((a, b) => a.back - b.back || inOrder(a.node, b.node));
  const [shown, footer] = pageOf(sorted, offset, "member", MEMBERS_A_PAGE);
  const link = ({ node, incident, back }) => {
    const href = incident ? incidentLink(incident) : nodeLink(node);
    return h(
      "a.label",
      { href, "aria-label": `${node}: ${back ? "back" : "not back"}` },
      badge(back ? "ok" : event.severity, node),
    );
  };
  const back = all.filter((member) => member.back).length;
  const unfold =
    all.some((member) => member.incident) &&
    h("a", { href: linkTo("incidents", { fleet: event.incident }) }, "List their incidents");
  return card(
    "Members",
    [chip(`${number(back)} of ${number(all.length)} back`), unfold],
    h("div.pad.wrap", shown.map(link)),
    event.count > all.length && h("footer", `It has ${number(event.count)} members, of which only these are listed.`),
    all.length > shown.length && footer,
  );
}

function actions(event) {
  const id = quoted(event.incident.slice(0, 8));
  const unresolved = event.status !== "resolved";
  const node = !isFleet(event) && unresolved && `--node ${quoted(event.node)}`;
  return commands([
    unresolved && !event.acknowledged && ["Say that you have it", `ack ${id}`],
    node && ["Start work on the node", `maintenance ${node} --for 2h`],
    node && ["Stop its pages for a while", `mute ${node} --for 2h`],
    unresolved && ["Close it", `resolve ${id}`],
    ["Read it in a terminal", `show ${id}`],
  ]);
}

function details(event, lastSeen) {
  const { device, labels } = event;
  const code = (text) => text && mono(text);
  const toDomain = (name) => h("a", { href: linkTo("fleet", { group: "nvlink_domain", find: name }) }, mono(name));
  return facts([
    ["Node", !isFleet(event) && toNode(event.node)],
    ["Labels", Object.keys(labels).length && h("div.wrap", labelChips(labels))],
    ["Jobs", event.jobs.length && h("div.wrap", event.jobs.map(toJob))],
    ["Condition", code(event.condition)],
    ["Part", code(device.name)],
    ["GPU", [device.index, device.model].filter((part) => part !== undefined).join(" · ")],
    ["Serial", device.serial && toSerial(device.serial)],
    ["UUID", code(device.uuid)],
    ["PCI address", code(device.pci)],
    ["Adapter", code(adapterName(device))],
    ["Interface", code(device.interface)],
    ["NVLink domain", event.nvlink_domain && toDomain(event.nvlink_domain)],
    ["Driver", code(event.driver)],
    ["Kernel", code(event.kernel)],
    // An event is sent only when a count reaches a power of ten.
    ["Count", `${event.status === "resolved" || isFleet(event) ? "" : "At least "}${number(event.count)}`],
    ["Failures", event.failures > 1 && number(event.failures)],
    ["First seen", when(event.first_seen)],
    ["Last seen", when(lastSeen)],
    ["Boot", code(event.boot)],
    ["Incident", code(event.incident)],
  ]);
}

function order({ kind, ends, by, reason, time }) {
  const title = ends ? "Taken out of maintenance" : (ORDERS[kind] ?? kind);
  return h("li", h("b", joined(title, by)), h("p", reason), h("small", absolute(time)));
}

function changes(events) {
  const step = (event, index) => {
    const before = events[index - 1];
    const later = before?.time && event.time && `, ${duration(Math.max(0, ms(event.time) - ms(before.time)))} later`;
    const note = event.note !== before?.note && event.note;
    return h(
      `li.${index === events.length - 1 ? "cause" : ""}`,
      h("b", whatChanged(event, before)),
      h("p", note ? prose(note) : event.summary !== before?.summary && event.summary),
      h("small", event.time ? absolute(event.time) : "Undated", later),
    );
  };
  return h("ol.steps", events.map(step));
}

function whatChanged(event, before) {
  if (!before)
    return event.revision === 1 ? `Opened as ${event.severity}` : `${capital(event.status)}, ${event.severity}`;
  if (event.status !== before.status)
    return { open: "Came back", verifying: "Looks repaired", resolved: "Resolved" }[event.status];
  if (event.severity !== before.severity) return `Raised to ${event.severity}`;
  if (event.action !== before.action) return `New action: ${ACTIONS[event.action] ?? event.action}`;
  if (event.acknowledged && !before.acknowledged) return "Acknowledged";
  if (event.maintenance !== before.maintenance) return event.maintenance ? "Maintenance began" : "Maintenance ended";
  if (event.failures > before.failures) return "Failed again";
  return event.count === before.count ? "Revised" : `Count reached ${number(event.count)}`;
}
