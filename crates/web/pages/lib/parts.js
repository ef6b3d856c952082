// The pieces that several pages are made of. A "tone" is a colour with a meaning, which style.css gives.

import { h } from "./dom.js";
import { number, sentence } from "./format.js";

/** @typedef {import("./dom.js").Content} Content */
/** @typedef {import("./api.js").Schemas} Schemas */
/** @typedef {{ name: string | undefined, parameters: URLSearchParams }} Route */
/** @typedef {{ tone: string, amount: number }} Portion */

export const STATES = /** @type {const} */ (["running", "starting", "suspended", "deleting", "waiting", "held", "error"]);

/**
 * @param {string} title
 * @param {Content} note
 * @param {Content} [beside]
 */
export function heading(title, note, beside) {
  return h("div.heading", {}, h("div", {}, h("h1", {}, title), h("p", {}, note)), beside);
}

/**
 * @param {string} title
 * @param {Content} beside
 * @param {Content[]} content
 */
export function card(title, beside, ...content) {
  const top = h("div.top", {}, h("h2", {}, title), h("div.aside", {}, beside));
  return h("section.card", { "aria-label": title }, top, ...content);
}

/** @param {Content[]} words */
export function empty(...words) {
  return h("p.empty", {}, ...words);
}

/**
 * @param {string} tone
 * @param {string} text
 */
export function badge(tone, text) {
  return h("span.badge", { "data-tone": tone }, text);
}

/**
 * @param {string} tone
 * @param {Content} text
 */
export function key(tone, text) {
  return h("span.key", { "data-tone": tone }, text);
}

/**
 * It repeats figures that stand beside it, so screen readers pass over it.
 * @param {Portion[]} portions
 * @param {number} whole
 */
export function bar(portions, whole) {
  const part = (/** @type {Portion} */ { tone, amount }) =>
    amount > 0 && h("i", { "data-tone": tone, style: `width: ${(amount / whole) * 100}%` });
  return h("div.bar", { "aria-hidden": "true" }, portions.map(part));
}

/** @param {[string, Content][]} pairs Those without a value are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value != null && value !== false && value !== "");
  return h("dl.facts", {}, given.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}

/**
 * @param {string[]} columns One that begins with ">" is set to the right.
 * @param {Content[][]} rows
 */
export function table(columns, rows) {
  const cell = (/** @type {string} */ tag, /** @type {number} */ at) => (columns[at]?.startsWith(">") ? `${tag}.right` : tag);
  const head = columns.map((name, at) => h(cell("th", at), { scope: "col" }, name.replace(/^>/, "")));
  const body = rows.map((row) => h("tr", {}, row.map((content, at) => h(cell("td", at), {}, content))));
  return h("div.scroll", {}, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

/**
 * @param {string} label
 * @param {{ text: string, href: string, isCurrent: boolean }[]} options
 */
export function choices(label, options) {
  const links = options.map(({ text, href, isCurrent }) => h("a", { href, "aria-current": isCurrent && "true" }, text));
  return h("div.choices", { role: "group", "aria-label": label }, links);
}

/** Where a job's tasks stand. @param {Schemas["Summary"]} job */
export function standing(job) {
  const failed = job.failed_tasks > 0 && badge("error", job.is_array ? `${number(job.failed_tasks)} failed` : "Failed");
  if (job.ended) return h("span.badges", {}, failed || badge("done", "Succeeded"));
  const label = (/** @type {(typeof STATES)[number]} */ state) =>
    job.is_array ? `${number(job.tasks[state])} ${state}` : sentence(state);
  const present = STATES.filter((state) => job.tasks[state] > 0);
  return h("span.badges", {}, present.map((state) => badge(state, label(state))), failed);
}

/** @param {Schemas["Summary"]} job */
export function progress(job) {
  const left = STATES.map((state) => ({ tone: state, amount: job.tasks[state] }));
  const done = job.all_tasks - job.failed_tasks - left.reduce((sum, { amount }) => sum + amount, 0);
  return bar([{ tone: "done", amount: done }, { tone: "error", amount: job.failed_tasks }, ...left], job.all_tasks);
}

/** @param {string} host */
export function hostLink(host) {
  return h("a", { href: `#/hosts/${encodeURIComponent(host)}` }, host);
}
