// One node: what is wrong with it, what happened on it, its links and its GPUs.

import { get } from "../api.js";
import { dropList, linkTraces } from "../charts/links.js";
import { Period, periodText, hoursSwitcher, zoomTools } from "../charts/period.js";
import { story } from "../charts/story.js";
import { subsystems } from "../conditions.js";
import { h } from "../dom.js";
import { filters, select, timeField } from "../forms.js";
import { incidentRows, incidentTable } from "../incident_parts.js";
import {
  allClear,
  badge,
  card,
  commands,
  cutNotice,
  empty,
  facts,
  heading,
  labelChips,
  mono,
  notice,
  table,
  toSerial,
  when,
} from "../parts.js";
import { incidentLink, linkTo } from "../route.js";
import { defaultUntil } from "../server.js";
import { absenceOf, isKnown, isUnheard } from "../tiles.js";
import { absolute, ago, duration } from "../times.js";
import { capital, codeName, counted, joined, portName, quoted } from "../words.js";

const OPEN_SHOWN = 100;
const INCIDENTS_DRAWN = 200;
const HISTORY_SHOWN = 10;

export async function node({ name: asked = "none", hours = 24, until, port, offset = 0 }) {
  const about = await get("node", { name: asked, hours, until: until ?? defaultUntil() });
  const { name } = about.state;
  const [open, during, past, kinds] = await Promise.all([
    get("incidents", { node: name, status: "unresolved", order: "worst", limit: OPEN_SHOWN }),
    get("incidents", { node: name, since: about.since, until: about.until, order: "worst", limit: INCIDENTS_DRAWN }),
    get("incidents", { node: name, limit: HISTORY_SHOWN }),
    subsystems(),
  ]);
  const period = new Period(about.since, about.until);
  const faults = Map.groupBy(during.incidents, ({ condition }) => kinds[condition.split(".")[0]] ?? "Other");
  const timeline = card(
    "Timeline",
    [zoomTools(period, Boolean(until)), hoursSwitcher(until ? null : hours)],
    story(about, faults, period),
    cutNotice(
      during.incidents.length,
      during.total,
      "incident",
      linkTo("incidents", { node: name, since: about.since, until: about.until, unfold: 1 }),
    ),
    cutNotice(about.jobs.length, about.jobs_total, "job", linkTo("jobs", { node: name })),
    h(
      "footer.legend",
      h("span", h("span.swatch.unheard"), "Not heard"),
      h("span", periodText(period)),
      h("div.end", filters(timeField("until", "Show up to", until))),
    ),
  );
  return {
    title: name,
    body: [
      heading(name, [states(about), labelChips(about.labels)]),
      about.maintenance &&
        notice(
          joined(
            `In maintenance until ${absolute(about.maintenance.until)}`,
            about.maintenance.reason,
            about.maintenance.by,
          ),
        ),
      h(
        "div.split.lead",
        h(
          "div.column-of-cards",
          openIncidents(open, about),
          card("Details", null, details(about)),
          card("Commands", null, actions(about)),
        ),
        h(
          "div.column-of-cards",
          timeline,
          linkCards(about, period, { hours, until, port, offset }),
          card("GPUs", null, gpus(about, open.incidents)),
          card("History", null, pastIncidents(past, name)),
        ),
      ),
    ],
  };
}

function states({ state, last_heard }) {
  const absence = absenceOf(state);
  const since = last_heard ? `, last heard ${ago(last_heard)}` : "";
  const fault = joined(state.health, state.verifying && "looks repaired", state.drill && "a drill");
  return [
    state.health ? badge(state.health, capital(fault)) : !absence && badge("ok", "Healthy"),
    absence && badge("unseen", last_heard ? `${absence}${state.unjudged ? "" : since}` : "Never heard"),
  ];
}

function openIncidents({ incidents, total }, { state }) {
  const all = linkTo("incidents", { node: state.name, status: "unresolved", unfold: 1 });
  const body = total
    ? [incidentRows(incidents), cutNotice(incidents.length, total, "incident", all)]
    : allClear("No open incidents", null, absenceOf(state));
  return card("Open incidents", null, body);
}

function linkCards({ state, links, unheard }, period, { hours, until, port, offset }) {
  if (!links.length)
    return card(
      "Links",
      null,
      empty("No ports known", "Ports appear once the probe reads them or a link line names them."),
    );
  const rates = h("a", { href: linkTo("roce", { node: state.name, hours, until }) }, "RoCE counters");
  const dropping = links.filter((link) => link.drops).map((link) => [portName(link.port), portName(link.port)]);
  const drops = dropList(
    links.filter((link) => !port || portName(link.port) === port),
    period,
    unheard,
    offset,
  );
  const ports = filters(select("port", "Port", { "": "Every port", ...Object.fromEntries(dropping) }, port));
  return [
    card("Links", rates, linkTraces(links, period, unheard)),
    (drops || port) && card("Drops", ports, drops ?? empty("No drop was seen in this period")),
  ];
}

function gpus({ gpus: all, state }, open) {
  if (!all.length) return empty("No GPUs known", "GPUs appear once the probe reads them or the driver names them.");
  const health = (gpu) => {
    const fault = open.find(
      ({ device, synthetic }) => !synthetic && device.pci === gpu.pci && (device.uuid ?? gpu.uuid) === gpu.uuid,
    );
    if (!fault) return isKnown(state) ? badge("ok", "No fault") : badge("unseen", "Unknown");
    const text = joined(
      fault.code ? codeName(fault.code) : fault.condition,
      fault.status === "verifying" && "looks repaired",
    );
    return h("a", { href: incidentLink(fault.incident) }, badge(fault.severity, text));
  };
  return table(all, (gpu) => gpu.pci, {
    GPU: (gpu) => String(gpu.index ?? "–"),
    State: health,
    Model: (gpu) => gpu.model ?? mono(),
    "PCI address": (gpu) => mono(gpu.pci),
    Serial: (gpu) => toSerial(gpu.serial, gpu.uuid),
  });
}

function pastIncidents({ incidents, total }, name) {
  if (!total) return empty("No incidents on record");
  return [
    incidentTable(incidents, { withNode: false }),
    cutNotice(incidents.length, total, "incident", linkTo("incidents", { node: name, unfold: 1 })),
  ];
}

function details({ last_heard, driver, kernel, clock_ahead_s, boots, boots_total }) {
  return facts([
    ["Last heard", last_heard ? when(last_heard) : "Never"],
    ["Booted", boots[0] && h("span", { "data-tip": boots[0].boot }, when(boots[0].started))],
    ["On record", boots_total > 1 && counted(boots_total, "boot")],
    ["Driver", driver && mono(driver)],
    ["Kernel", kernel && mono(kernel)],
    [
      "Clock",
      clock_ahead_s &&
        `${duration(Math.abs(clock_ahead_s) * 1000)} ${clock_ahead_s > 0 ? "ahead" : "behind"}; times here are corrected`,
    ],
  ]);
}

function actions({ state, maintenance }) {
  const node = `--node ${quoted(state.name)}`;
  return commands([
    maintenance
      ? ["End its maintenance", `maintenance ${node} --end`]
      : ["Start work on it", `maintenance ${node} --for 2h`],
    ["Stop its pages for a while", `mute ${node} --for 2h`],
    isUnheard(state) && ["Retire it", `forget ${quoted(state.name)}`],
  ]);
}
