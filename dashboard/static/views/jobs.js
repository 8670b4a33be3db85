// The jobs that shippers have seen.

import { get, orRefusal } from "../api.js";
import { h } from "../dom.js";
import { field, filters, timeField } from "../forms.js";
import { chip, empty, heading, offsetPager, refusal, table, toJob, whenStacked } from "../parts.js";
import { linkTo } from "../route.js";
import { duration, ms, now } from "../times.js";
import { counted, number } from "../words.js";

const JOBS_A_PAGE = 50;

export async function jobs({ q, node, since, offset = 0 }) {
  const page = await get("jobs", { q, node, since, offset, limit: JOBS_A_PAGE }).catch(orRefusal);
  const form = filters(
    field("q", "Search", q, "Id, pod or user"),
    field("node", "Node", node),
    timeField("since", "Since", since, "Since: 2 days ago"),
  );
  const body = results(page, offset, Boolean(q || node || since));
  return {
    title: "Jobs",
    body: [heading("Jobs", "Open one to see what ended it."), h("section.card", h("header", form), body)],
  };
}

function results(page, offset, isFiltered) {
  if (page.refusal) return refusal(page.refusal);
  if (page.total) return [jobTable(page.jobs), offsetPager(offset, page.jobs.length, page.total, "job", JOBS_A_PAGE)];
  if (isFiltered) return empty("No job matches");
  return empty("No job has been seen", "Shippers report the Slurm jobs and Kubernetes pods on their nodes.");
}

export const jobTable = (all) =>
  table(all, ({ job }) => job.id, {
    Job: ({ job }) => h("b", toJob(job)),
    User: ({ job }) => job.user,
    Nodes: ({ job, nodes, node_count }) =>
      h(
        "div.stack",
        h("a.clipped", { href: linkTo("fleet", { find: job.id }) }, nodes),
        h("small", counted(node_count, "node")),
      ),
    Started: ({ start }) => whenStacked(start),
    Ran: ({ start, end }) =>
      h("div.wrap", start && duration(ms(end ?? now()) - ms(start)), !end && chip("Running", "open")),
    Incidents: ({ job, incidents }) =>
      incidents ? h("a", { href: linkTo("incidents", { job: job.id }) }, number(incidents)) : h("span.faint", "0"),
  });
