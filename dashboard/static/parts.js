// The pieces that several views share.

import { h } from "./dom.js";
import { jobLink, linkTo, linkWith, nodeLink } from "./route.js";
import { defaultUntil, isJudging, server } from "./server.js";
import { absolute, ago, brief, exact } from "./times.js";
import { capital, counted, jobName, number } from "./words.js";

/** A shape as well as a colour for each state. */
export const mark = (state) => h(`span.mark.${state}`, { role: "img", "aria-label": state });
export const badge = (state, text = capital(state)) =>
  h(`span.badge.${state}`, h(`span.mark.${state}`, { "aria-hidden": "true" }), text);
export const chip = (text, kind = "") => h(`span.chip.${kind}`, text);
export const mono = (text) => (text ? h("code", text) : h("span.faint", "–"));
export const toNode = (name) => h("a", { href: nodeLink(name) }, name);
export const toJob = (job) => h("a", { href: jobLink(job.id) }, jobName(job));
export const toSerial = (serial, tip) =>
  serial ? h("a", { href: linkTo("offenders", { serial }), "data-tip": tip }, mono(serial)) : mono();

/** The server's sentences put commands and settings between backticks. */
export const prose = (text = "") => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

export const age = (time) =>
  time ? h("time", { datetime: time, "data-tip": absolute(time) }, ago(time)) : h("span.faint", "undated");
export const when = (time) =>
  time ? h("span.wrap", h("span", absolute(time)), h("span.faint", ago(time))) : "Unknown";
export const whenStacked = (time) => h("div.stack.nowrap", age(time), time && h("small", brief(time)));

export const heading = (title, subtitle, ...tools) =>
  h("div.heading", h("div", h("h1", title), subtitle && h("p.sub", subtitle)), h("div.tools", tools));

export const card = (title, tools, ...body) =>
  h("section.card", { "data-key": title }, h("header", h("h2", title), h("div.tools", tools)), body);

export const empty = (title, hint, state) =>
  h("div.empty", state && h(`span.mark.large.${state}`), h("strong", title), hint && h("p", hint));

/** "Nothing is wrong" is green only if what is wrong would have been seen. `blind` is a view's own reason to doubt it. */
export function allClear(title, hint, blind) {
  const doubt = !isJudging() ? "Nothing is being judged" : !server.coverage.heard ? "No node is being heard" : blind;
  return doubt ? empty(title, `${doubt}, so this is no all-clear.`, "unseen") : empty(title, hint, "ok");
}

export const refusal = (message) =>
  h("p.refusal", { role: "alert" }, mark("warning"), h("span", prose(capital(message))));
export const notice = (...text) => h("p.notice", mark("info"), h("span", text));

export const labelChips = (labels) =>
  Object.entries(labels).map(([name, value]) => h("span.label", h("span.faint", name), " ", value));

/** Rows of [term, value]; those without a value are left out. */
export const facts = (rows) =>
  h(
    "dl.facts",
    rows.filter(([, value]) => value).map(([term, value]) => [h("dt", term), h("dd", value)]),
  );

/** A large figure under its title. */
export const stat = (title, figure, ...rest) =>
  h("div.stat", h("span.badge", title), h("strong", figure), h("small", rest));

/** `columns` maps each title to what its cell shows for an item. On a phone, each row becomes a block. */
export function table(items, idOf, columns) {
  const head = h(
    "tr",
    Object.keys(columns).map((title) => h("th", { scope: "col" }, title)),
  );
  const cells = (item) => Object.entries(columns).map(([title, cell]) => h("td", { "data-title": title }, cell(item)));
  return h(
    "table",
    h("thead", head),
    h(
      "tbody",
      items.map((item) => h("tr", { "data-key": idOf(item) }, cells(item))),
    ),
  );
}

/** Links that are one stop for Tab, however many they are. Each needs `tabindex: -1`. */
export const arrowGroup = (label) => ({
  tabindex: 0,
  role: "group",
  "data-arrows": true,
  "aria-label": `${label}; use the arrow keys`,
});

/** A link that keeps focus when its address changes with the page's. */
export const button = (text, href) => href && h("a.button", { href, "data-key": text }, text);

export function switcher(label, parameter, choices, chosen, others = {}) {
  const choice = ([value, text]) => {
    const href = linkWith({ [parameter]: value, offset: null, ...others });
    return h("a", { href, "data-key": value, "aria-current": value === String(chosen) && "true" }, text);
  };
  return h("div.switcher", { role: "group", "aria-label": label }, Object.entries(choices).map(choice));
}

/** For a question that by default covers a week, or the whole of a saved history. */
export function sinceSwitcher(since, mostDays) {
  const choices = {
    "1 day ago": "24 h",
    "": defaultUntil() ? "All" : "7 d",
    [`${mostDays} days ago`]: `${mostDays} d`,
  };
  return switcher("Period", "since", choices, since, { until: null });
}

export const pager = (summary, ...links) =>
  h(
    "footer.pager",
    h("span", summary),
    h(
      "div.tools",
      links.map(([text, href]) => button(text, href)),
    ),
  );

/** The footer of a list that is paged by the parameter `offset`. */
export function offsetPager(offset, shown, total, noun, size) {
  const [start, end] = [Number(offset), Number(offset) + shown];
  return pager(
    shown === total
      ? counted(total, noun)
      : `${shown ? `${number(start + 1)}–${number(end)}` : "None"} of ${counted(total, noun)}`,
    ["Previous", start > 0 && linkWith({ offset: Math.max(0, Math.min(start, total) - size) || null })],
    ["Next", end < total && linkWith({ offset: end })],
  );
}

/** One page of a list that is all at hand, and its footer. */
export function pageOf(items, offset, noun, size) {
  const start = items[offset] ? Number(offset) : 0;
  const shown = items.slice(start, start + size);
  return [shown, offsetPager(start, shown.length, items.length, noun, size)];
}

/** The footer of a list that is cut short, with a link to the rest if there is one. */
export const cutNotice = (shown, total, noun, href) =>
  shown < total && pager(`${number(shown)} of ${counted(total, noun)}`, ["Show all", href]);

export const logLines = (lines, times = []) =>
  h(
    "div.log",
    lines.map((line, index) =>
      h("div", times[index] && h("time", { datetime: times[index] }, exact(times[index])), h("samp", line)),
    ),
  );

/** The dashboard changes nothing, so each action is a command to copy. Rows are [what it does, its arguments]. */
export const commands = (rows) =>
  h(
    "dl.commands",
    rows.filter(Boolean).map(([purpose, words]) => [h("dt", purpose), h("dd", command(words))]),
  );
export const command = (words) => h("code.command", `kernwatch ${words}`);
