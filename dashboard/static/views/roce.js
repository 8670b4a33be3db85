// RoCE: the three anomalies, each interface's counters, and every port.

import { get, orRefusal } from "../api.js";
import { portStatus } from "../charts/links.js";
import { Period, hoursSwitcher } from "../charts/period.js";
import { highestPeak, meter, rateChart } from "../charts/plots.js";
import { h } from "../dom.js";
import { field, filters, select, timeField } from "../forms.js";
import {
  age,
  allClear,
  badge,
  card,
  empty,
  heading,
  mono,
  offsetPager,
  pager,
  refusal,
  table,
  toNode,
} from "../parts.js";
import { linkWith } from "../route.js";
import { defaultUntil } from "../server.js";
import { compact, counted, joined, number, portName } from "../words.js";

const PORTS_A_PAGE = 25;
const [FEW, MANY] = [5, 100];
const TITLES = {
  oos_detected: "Out-of-sequence detected",
  oos_received: "Out-of-sequence received",
  cnp_received: "CNPs received",
};
const STATUSES = { "": "Any status", up: "Up", down: "Down", unused: "Unused" };

export async function roce({ node, hours = 6, until, counter, worst = FEW, nodes, status, offset = 0 }) {
  const [anomalies, page] = await Promise.all([
    get("roce", { limit: worst }),
    get("ports", { nodes, status, offset, limit: PORTS_A_PAGE }).catch(orRefusal),
  ]);
  const charted = node ?? anomalies.flatMap((anomaly) => anomaly.worst)[0]?.port.node ?? page.ports?.[0]?.node;
  const period = { hours, until: until ?? defaultUntil() };
  const asked =
    charted && Promise.all([get("node", { name: charted, ...period }), get("rates", { node: charted, ...period })]);
  const answer = await asked?.catch(orRefusal);
  const moved = answer?.[1]?.flatMap((each) => Object.keys(each.counters)).sort() ?? [];
  const choices = { "": "The three anomalies", ...Object.fromEntries(moved.map((name) => [name, name])) };
  const chartFilters = filters(
    field("node", "System to chart", node, charted),
    select("counter", "Counter", choices, counter),
    timeField("until", "Show up to", until),
  );
  const portFilters = filters(
    field("nodes", "Systems", nodes, "Systems: gpu-[001-064]"),
    select("status", "Status", STATUSES, status),
  );
  const counters = counter ? [counter] : anomalies.map((anomaly) => anomaly.counter);
  return {
    title: "RoCE",
    body: [
      heading("RoCE", "Congestion and reordering, from each adapter’s hardware counters."),
      h(
        "div.widgets",
        anomalies.map((anomaly) => widget(anomaly, Number(worst))),
      ),
      card("Counters by interface", [chartFilters, hoursSwitcher(until ? null : hours)], charts(answer, counters)),
      card("Ports", portFilters, ports(page, offset)),
    ],
  };
}

function widget({ name, counter, threshold, ports, worst, watched }, limit) {
  const row = ({ port, rate }) =>
    h(
      "a.ranked",
      { href: linkWith({ node: port.node, counter, until: null }), "data-key": `${port.node} ${portName(port)}` },
      h("span", h("b", port.node), " ", h("span.faint", port.interface ?? port.ib_device)),
      meter(rate, worst[0].rate),
      h("span.end", `${compact(rate)}/s`),
    );
  const calm =
    threshold === null
      ? empty("Turned off", null, "idle")
      : allClear("No anomalies!", null, !watched && "No RoCE port is being read");
  const rule = [h("code", counter), threshold !== null && ` at ${number(threshold)}/s or more`];
  const more =
    ports > worst.length &&
    pager(`The worst ${worst.length} of ${number(ports)}`, ["Show more", limit < MANY && linkWith({ worst: MANY })]);
  return card(
    TITLES[name],
    ports > 0 && badge("warning", counted(ports, "port")),
    ports ? h("div.rows.bounded.ranks", worst.map(row)) : calm,
    more,
    h("footer", rule),
  );
}

/** Each counter has a scale of its own, since their rates lie thousands of times apart. Its ports share it. */
function charts(answer, counters) {
  if (!answer) return empty("Nothing to chart", "No RoCE port has reported yet.");
  if (answer.refusal) return refusal(answer.refusal);
  const [{ state, since, until, unheard }, all] = answer;
  const series = all.filter((each) => each.port.layer || Object.keys(each.counters).length);
  if (!series.length) return empty("Nothing to chart", `No RoCE port of ${state.name} has been read.`, "unseen");
  const period = new Period(since, until);
  if (unheard.some((gap) => period.at(gap.since ?? since) === 0 && period.at(gap.until ?? until) === 100)) {
    return empty("Not heard in this period", `Nothing is known of the counters of ${state.name}.`, "unseen");
  }
  const section = (counter) => {
    const peakOf = (each) => highestPeak(each.counters[counter]);
    const highest = Math.max(...series.map(peakOf));
    const figure = (each) => {
      const caption = h("figcaption", h("code", portName(each.port)), h("small", `peak ${compact(peakOf(each))}/s`));
      return h(
        "figure",
        { "data-key": portName(each.port) },
        caption,
        rateChart(each.counters[counter], period, highest, unheard),
      );
    };
    const quiet = series.filter((each) => !peakOf(each)).map((each) => h("code.label", portName(each.port)));
    return h(
      "div.counter",
      { "data-key": counter },
      h("h3", h("code", counter)),
      highest > 0 && h("div.figures", series.filter(peakOf).map(figure)),
      quiet.length > 0 &&
        h(
          "div.wrap.quiet-ports",
          h("small", unheard.length ? "At zero while heard" : "At zero throughout"),
          highest ? quiet : h("small", "on every port"),
        ),
    );
  };
  return [
    counters.map(section),
    h(
      "footer.legend",
      h("span", h("span.swatch.unheard"), "Not heard"),
      h("span", "Peak rate a second, on ", toNode(state.name)),
    ),
  ];
}

function ports(page, offset) {
  if (page.refusal) return refusal(page.refusal);
  if (!page.total) return empty("No ports", "Ports appear once the probe reads them, if they match the filters.");
  return [
    table(page.ports, (port) => `${port.node} ${portName(port)}`, {
      System: (port) => h("span.name", toNode(port.node)),
      Device: (port) => mono(port.ib_device),
      Interface: (port) => mono(port.interface),
      Port: (port) => String(port.port ?? "–"),
      Status: portStatus,
      Link: (port) => joined(port.layer, port.gbps && `${port.gbps} Gb/s`),
      Since: (port) => port.changed && age(port.changed),
    }),
    offsetPager(offset, page.ports.length, page.total, "port", PORTS_A_PAGE),
  ];
}
