// The server's table of conditions, fetched once.

import { get } from "./api.js";

let table;
const rows = async () => (table ??= await get("conditions"));

/** A condition's row, or else that of its prefix. Undefined if the server knows neither. */
export async function describe(name) {
  const known = await rows();
  return known[name] ?? known[name.replace(/\..*/s, ".*")];
}

/** Each prefix with its heading, such as `{ gpu: "GPU" }`. */
export async function subsystems() {
  const named = Object.entries(await rows()).map(([name, row]) => [name.split(".")[0], row.subsystem]);
  return Object.fromEntries(named.map(([prefix, heading]) => [prefix, heading || prefix]));
}

/** Those which say that kernwatch could not see, not that anything is broken. */
export async function blindConditions() {
  const known = await rows();
  return Object.keys(known).filter((name) => known[name].blind);
}
