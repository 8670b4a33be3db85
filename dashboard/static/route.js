// The address: which view it names, and links to others. All that a reader has chosen is kept in it.

/** A parameter is left out if it is empty, and repeated if it is a list. */
export function queryOf(parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const given = pairs.filter(([, value]) => value != null && value !== "" && value !== false);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** A repeated parameter comes as a list. */
export function currentRoute() {
  const [, view, text] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const query = new URLSearchParams(text);
  const valueOf = (name, values = query.getAll(name)) => [name, values.length > 1 ? values : values[0]];
  const given = [...new Set(query.keys())].map((name) => valueOf(name)).filter(([, value]) => value !== "");
  return { view: view || "fleet", parameters: Object.fromEntries(given), hash: location.hash };
}

export const linkTo = (view, parameters = {}) => `#/${view}${queryOf(parameters)}`;
// Not through `linkTo`, which is slower: the fleet's map makes thousands of these.
export const nodeLink = (name) => `#/node?name=${encodeURIComponent(name)}`;
export const incidentLink = (id) => linkTo("incident", { id });
export const jobLink = (id) => linkTo("job", { id });

/** The present view with some parameters changed. */
export function linkWith(changes) {
  const { view, parameters } = currentRoute();
  return linkTo(view, { ...parameters, ...changes });
}
