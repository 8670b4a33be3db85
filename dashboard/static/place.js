// Keeping the reader's place. Back and Forward return to it, and a new page starts at its top.

import { findByKey, keyOf } from "./dom.js";

const main = document.getElementById("view");
const places = new Map(); // by entry of the browser's history
let entry;

// The browser would restore the scroll before the view has come.
history.scrollRestoration = "manual";

const scrollers = () => [...main.querySelectorAll(".rows, .racks")];

/** Call it while the old view is still there. It returns what to call once the new one is. */
export function savePlace(isNewPage) {
  const focused = main.contains(document.activeElement) && document.activeElement;
  const paged = focused && focused.closest(".pager")?.closest(".card");
  places.set(entry, {
    top: scrollY,
    inner: scrollers().map((each) => each.scrollTop),
    focus: focused && keyOf(focused),
  });
  const isFirst = !entry;
  entry = history.state ?? `${Date.now()} ${places.size}`;
  history.replaceState(entry, "");
  return () => {
    if (places.has(entry)) restore(places.get(entry));
    else if (isNewPage && !isFirst) restore({ top: 0, inner: [] });
    else if (paged) scrollToCard(paged);
  };
}

function restore({ top, inner, focus }) {
  (findByKey(main, focus) ?? main).focus({ preventScroll: true });
  scrollers().forEach((each, index) => (each.scrollTop = inner[index] ?? 0));
  scrollTo(0, top);
}

function scrollToCard(card) {
  for (const each of scrollers()) if (card.contains(each)) each.scrollTop = 0;
  if (card.offsetTop < innerHeight / 2) scrollTo(0, 0);
  else card.scrollIntoView();
}
