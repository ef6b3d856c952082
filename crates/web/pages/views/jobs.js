// Jobs, newest first. The search, the filters and the place in the list are all in the address.

import { buttons } from "../lib/actions.js";
import { call, query } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { moment, number, sentence, since } from "../lib/format.js";
import { choices, empty, heading, hostLink, progress, standing, table } from "../lib/parts.js";

/** @typedef {import("../lib/api.js").Schemas} Schemas */

const PAGE_JOBS = 50;
const TYPING_MS = 200;
const FILTERS = ["", "running", "waiting", "held", "suspended", "error", "finished"];
let typingTimer = 0;

/** @param {import("../lib/parts.js").Route} route */
export async function jobs({ parameters }) {
  const filter = Object.fromEntries(["text", "state", "user", "host", "before"].map((name) => [name, parameters.get(name)]));
  const { summaries, next } = await call("Summaries", `summaries${query({ ...filter, limit: PAGE_JOBS })}`);
  const link = (/** @type {Parameters<typeof query>[0]} */ change) => `#/jobs${query({ ...filter, before: null, ...change })}`;
  /** @param {Event} event */
  const oninput = (event) => {
    const input = /** @type {HTMLInputElement} */ (event.target);
    clearTimeout(typingTimer);
    typingTimer = setTimeout(() => input.isConnected && location.replace(link({ text: input.value.trim() })), TYPING_MS);
  };
  const placeholder = "Name, owner, project or id";
  const states = FILTERS.map((state) => {
    const href = link({ state, host: state === "finished" ? null : filter.host });
    return { text: sentence(state || "in the queue"), href, isCurrent: state === (filter.state ?? "") };
  });
  const narrowings = ["user", "host"].filter((name) => filter[name]).map((name) => {
    return h("a.button", { href: link({ [name]: null }), title: "Remove this filter" }, `${sentence(name)}: ${filter[name]} ×`);
  });
  const nothing = next == null ? "No job matches." : `No job matches back to job ${next}; older ones may.`;
  return [
    heading("Jobs", filter.before ? `Before job ${filter.before}` : "Newest first"),
    h(
      "div.toolbar",
      { role: "search" },
      h("input", { type: "search", "aria-label": "Search jobs", placeholder, value: filter.text ?? "", oninput }),
      choices("State", states),
      narrowings,
    ),
    h("div.card", {}, summaries.length > 0 ? jobTable(summaries) : empty(nothing)),
    h(
      "div.buttons",
      {},
      filter.before && h("a.button", { href: link({}) }, "← Newest"),
      next != null && h("a.button", { href: link({ before: next }) }, "Older →"),
    ),
  ];
}

/** @param {Schemas["Summary"][]} summaries */
export function jobTable(summaries) {
  const row = (/** @type {Schemas["Summary"]} */ job) => [
    job.id,
    h("a.name", { href: `#/jobs/${job.id}` }, job.name),
    [h("a.quiet", { href: `#/jobs${query({ user: job.owner })}` }, job.owner), job.project && h("span.note", {}, ` ${job.project}`)],
    [standing(job), job.is_array && !job.ended && progress(job)],
    number(job.slots),
    job.host && [hostLink(job.host), job.hosts > 1 && h("span.note", {}, ` +${job.hosts - 1}`)],
    job.ended ? `ended ${moment(job.ended)}` : since(job.started ?? job.submitted),
    buttons(job),
  ];
  const columns = [">Id", "Name", "Owner", "State", ">Slots", "Host", ">For", ">Actions"];
  return h("div.jobs", {}, table(columns, summaries.map(row)));
}
