// Shows the view that the address names, keeps it fresh, and says when it cannot be trusted.

import { Refused, Unavailable } from "./api.js";
import { h, patch } from "./dom.js";
import { applyForm, refillForms } from "./forms.js";
import { empty, notice, prose } from "./parts.js";
import { savePlace } from "./place.js";
import { hideTip } from "./pointing.js";
import { currentRoute, linkTo } from "./route.js";
import { askServer, server } from "./server.js";
import { absolute, ago, now, otherZone, switchZone, zone, zoneName } from "./times.js";
import { VIEWS, splitParameters } from "./views.js";
import { capital } from "./words.js";

const REFRESH_MS = 5000;

const element = (id) => document.getElementById(id);
const main = element("view");
let shown = {}; // the route on the screen, and when its data was fetched
let latestRefresh = 0;
let timer;

async function refresh() {
  clearTimeout(timer);
  const thisRefresh = ++latestRefresh;
  const route = currentRoute();
  main.ariaBusy = route.hash !== shown.hash;
  try {
    await askServer(); // first, since what a view may claim depends on it
    const page = await pageFor(route);
    if (thisRefresh !== latestRefresh) return;
    show(route, page);
    showTrust(...trust());
  } catch (error) {
    if (thisRefresh !== latestRefresh) return;
    console.warn(error);
    const since = shown.at ? `This is how things stood at ${absolute(shown.at)} (${ago(shown.at)}).` : "";
    const cause = error instanceof Unavailable ? error.message : `This page has a fault (${error}); please report it.`;
    showTrust("stale", "Stale", `${cause} ${since} Trying again.`);
  }
  main.ariaBusy = false;
  timer = setTimeout(refresh, REFRESH_MS);
}

async function pageFor(route) {
  try {
    const view = VIEWS.get(route.view);
    if (!view) throw new Refused("there is no such page.");
    const [parameters, ignored] = splitParameters(view, route.parameters);
    const { title, body } = await view.draw(parameters);
    return {
      title,
      body: [ignored.length > 0 && notice(`This page does not use ${ignored.join(", ")} from its address.`), body],
    };
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    const hint = [prose(capital(error.message)), " ", h("a", { href: "#/" }, "Back to the fleet")];
    return { title: "Not found", body: h("section.card", empty(h("h1", "Nothing to show"), hint, "unseen")) };
  }
}

function show(route, { title, body }) {
  const view = VIEWS.get(route.view);
  const page = `${route.view} ${route.parameters[view?.subject]}`;
  const restorePlace = route.hash !== shown.hash && savePlace(page !== shown.page);
  document.title = `${title} · kernwatch`;
  if (page !== shown.page) main.replaceChildren();
  patch(main, h("main", body));
  if (restorePlace) {
    hideTip();
    refillForms(main);
    element("search").q.value = route.view === "search" ? (route.parameters.q ?? "") : "";
    restorePlace();
  }
  for (const tab of element("tabs").children)
    tab.ariaCurrent = tab.dataset.view === (view?.under ?? route.view) ? "page" : null;
  shown = { hash: route.hash, page, at: now() };
}

/** How far the page can be trusted: its state, a word for that, and the banner's text. */
function trust() {
  const { current, saved, judged_through, problem, expected, heard } = server.coverage;
  if (saved)
    return [
      "saved",
      "Saved",
      `This is a saved history${judged_through ? `, up to ${absolute(judged_through)}` : ""}. Nothing new is being judged.`,
    ];
  if (!server.ready)
    return ["stale", "Stale", "The server is not receiving from the fleet, so this may be out of date."];
  // The server's sentence has its time in UTC.
  const inZone = problem?.replace(/([\d-]{10}) ([\d:]{8}) UTC/, (_, day, time) => absolute(`${day}T${time}Z`));
  if (!current) return ["stale", "Not judging", `${inZone} New faults will not show here.`];
  if (heard) return ["live", "Live", ""];
  return expected
    ? ["stale", "Silent", "No node is being heard. New faults will not show here."]
    : ["waiting", "Waiting", ""];
}

function showTrust(state, word, problem) {
  document.body.dataset.state = state;
  element("pulse").textContent = word;
  if (shown.at) element("pulse").dataset.tip = `Updated ${absolute(shown.at)}`;
  element("banner").hidden = !problem;
  patch(element("banner"), h("div", prose(problem)));
}

function showZone() {
  const button = element("zone");
  button.textContent = zoneName();
  button.dataset.tip = `Times are shown and read in ${zone()}${otherZone() === zone() ? "" : `\nSwitch to ${otherZone()}`}`;
}

function switchTheme() {
  const page = document.documentElement;
  const dark = page.dataset.theme ? page.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = page.dataset.theme = dark ? "light" : "dark";
}

function focusSearch(event) {
  if (event.key !== "/" || event.target.matches("input, select")) return;
  event.preventDefault();
  (main.querySelector("input") ?? element("search").q).focus();
}

function searchEverything(event) {
  event.preventDefault();
  location.hash = linkTo("search", { q: event.target.q.value.trim() });
}

const tabs = [...VIEWS].filter(([, view]) => view.tab);
element("tabs").append(...tabs.map(([name, { tab }]) => h("a", { href: linkTo(name), "data-view": name }, tab)));
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
showZone();
element("theme").addEventListener("click", switchTheme);
element("zone").addEventListener("click", () => {
  switchZone();
  showZone();
  hideTip();
  refresh();
});
element("skip").addEventListener("click", () => main.focus());
element("search").addEventListener("submit", searchEverything);
main.addEventListener("submit", applyForm);
main.addEventListener("change", applyForm);
addEventListener("keydown", focusSearch);
addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
