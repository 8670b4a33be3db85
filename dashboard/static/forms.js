// Filters. A form only mirrors the address: a changed field goes into it, and any other move refills the form.

import { h } from "./dom.js";
import { linkWith } from "./route.js";
import { absolute, zone, zoneName } from "./times.js";

const RFC_3339 = /^\d{4}-\d\d-\d\dT[\d:.]+Z$/;
let applied; // the address that a form last led to

export const filters = (...fields) => h("form.filters", fields, h("button", { type: "submit", hidden: true }));

export const field = (name, label, value, placeholder = label) =>
  h("input", {
    type: "search",
    name,
    value,
    placeholder,
    "aria-label": label,
    autocomplete: "off",
    spellcheck: "false",
  });

/** A time, with the zone in which it is read. One that a link put there is shown in that zone too. */
export function timeField(name, label, value = "", placeholder = label) {
  const shown = RFC_3339.test(value) && Date.parse(value) ? absolute(value) : value;
  return h(
    "span.zoned",
    { "data-key": name },
    field(name, label, shown, placeholder),
    h("small", { "data-tip": zone() }, zoneName()),
  );
}

/** Whatever the address has chosen is among the choices, so that no filter is out of sight. */
export function select(name, label, choices, chosen = "") {
  const named = [chosen].flat().map((value) => (Object.hasOwn(choices, value) ? choices[value] : value));
  const option = ([value, text]) => h("option", { value, selected: value === String(chosen), "data-key": value }, text);
  return h(
    "select",
    { name, "aria-label": label },
    Object.entries({ ...choices, [chosen]: named.join(" or ") }).map(option),
  );
}

/** Fields of which only one can be used: filling in one empties the others. */
export function oneOf(...fields) {
  for (const each of fields) each.dataset.rivals = fields.map(({ name }) => name).join(" ");
  return fields;
}

const isChanged = (input) =>
  input.options ? !input.selectedOptions[0].defaultSelected : input.value !== input.defaultValue;

export function applyForm(event) {
  event.preventDefault();
  const changed = [...event.target.closest("form").querySelectorAll("[name]")].filter(isChanged);
  if (!changed.length) return;
  const values = Object.fromEntries(changed.map((input) => [input.name, input.value.trim()]));
  const emptied = [
    "cursor",
    "offset",
    ...changed.flatMap((input) => (input.value && input.dataset.rivals?.split(" ")) || []),
  ];
  location.hash = linkWith({ ...Object.fromEntries(emptied.map((name) => [name, null])), ...values });
  applied = location.hash;
}

/** After a move. Leaving one field applies it, so the reader may already be typing in the next. */
export function refillForms(root) {
  const typing = location.hash === applied && document.activeElement.matches("input") && document.activeElement;
  applied = null;
  for (const input of root.querySelectorAll("input")) if (input !== typing) input.value = input.defaultValue;
  for (const option of root.querySelectorAll("option[selected]")) option.selected = true;
}
