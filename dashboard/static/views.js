// Every view: what draws it, its tab, and the parameters that it takes from the address.

import { coverage } from "./views/coverage.js";
import { fleet } from "./views/fleet.js";
import { incident } from "./views/incident.js";
import { incidents } from "./views/incidents.js";
import { jobs } from "./views/jobs.js";
import { node } from "./views/node.js";
import { nvlink } from "./views/nvlink.js";
import { offenders } from "./views/offenders.js";
import { orders } from "./views/orders.js";
import { report } from "./views/report.js";
import { roce } from "./views/roce.js";
import { search } from "./views/search.js";
import { unusual } from "./views/unusual.js";
import { job, why } from "./views/why.js";

// `under` is the tab that is lit for a view with none of its own. `subject` is the parameter that makes it another
// page. In `takes`, those that end in * may be repeated.
const TABLE = {
  fleet: { draw: fleet, tab: "Fleet", takes: "group hours show find offset" },
  node: { draw: node, under: "fleet", subject: "name", takes: "name hours until port offset" },
  incidents: {
    draw: incidents,
    tab: "Incidents",
    takes: "q nodes node status* severity* condition* code job fleet since until began order unfold limit cursor",
  },
  incident: { draw: incident, under: "incidents", subject: "id", takes: "id offset" },
  jobs: { draw: jobs, tab: "Jobs", takes: "q node since offset" },
  job: { draw: job, under: "jobs", subject: "id", takes: "id" },
  why: { draw: why, tab: "Why", takes: "job pod nodes at" },
  roce: { draw: roce, tab: "RoCE", takes: "node hours until counter worst nodes status offset" },
  nvlink: { draw: nvlink, tab: "NVLink", takes: "offset" },
  offenders: { draw: offenders, tab: "Offenders", takes: "kind since until serial offset" },
  unusual: { draw: unusual, tab: "Unusual", takes: "since limit" },
  report: { draw: report, tab: "Report", takes: "since until job_nodes" },
  orders: { draw: orders, tab: "On call", takes: "offset" },
  coverage: { draw: coverage, tab: "Coverage", takes: "offset" },
  search: { draw: search, takes: "q" },
};

export const VIEWS = new Map(Object.entries(TABLE));

/** The parameters that a view can use, and the others as `name=value`. Of a repeated one, the last counts. */
export function splitParameters({ takes }, parameters) {
  const [known, used, ignored] = [takes.split(" "), {}, []];
  for (const [name, value] of Object.entries(parameters)) {
    const values = [value].flat();
    if (known.includes(`${name}*`)) used[name] = value;
    else {
      if (known.includes(name)) used[name] = values.pop();
      ignored.push(...values.map((each) => `${name}=${each}`));
    }
  }
  return [used, ignored];
}
