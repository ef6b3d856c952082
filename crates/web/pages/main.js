// Picks the page that the address names, and keeps it up to date.

import { tell } from "./lib/actions.js";
import { Refusal, call, hasToken, signIn, signOut } from "./lib/api.js";
import { fixture, h, update } from "./lib/dom.js";
import { sentence } from "./lib/format.js";
import { follow } from "./lib/live.js";
import { key } from "./lib/parts.js";
import { doctor } from "./views/doctor.js";
import { host, hosts } from "./views/hosts.js";
import { job } from "./views/job.js";
import { jobs } from "./views/jobs.js";
import { overview } from "./views/overview.js";
import { reservations } from "./views/reservations.js";
import { shares } from "./views/shares.js";

/** @typedef {(route: import("./lib/parts.js").Route) => Promise<import("./lib/dom.js").Content[]>} View */

/** Each with the least seconds between two refreshes. @type {Map<string, [View, number]>} */
const PAGES = new Map([
  ["", [overview, 1]],
  ["hosts", [hosts, 2]],
  ["hosts/NAME", [host, 2]],
  ["jobs", [jobs, 0.5]],
  ["jobs/NAME", [job, 1]],
  ["shares", [shares, 2]],
  ["reservations", [reservations, 1]],
  ["doctor", [doctor, 10]],
]);
/** Load, usage and ages change with no event. */
const TICK_MS = 5000;
/** A page that is slow to make rests for this many times as long. */
const REST_FACTOR = 4;

const main = fixture("main");
/** @type {import("./lib/api.js").Schemas["Identity"] | undefined} */
let identity;
let isLive = false;
let shownPath = "";
let latest = 0;
let isStale = false;
/** While it is set, a change only marks the page as stale. */
let isResting = false;

function showAccount() {
  const leave = () => signOut().catch(() => {}).then(() => location.reload());
  const parts = identity && [
    key(isLive ? "running" : "held", isLive ? "Live" : "Reconnecting"),
    h("span.user", {}, identity.user),
    h("button", { type: "button", onclick: leave }, "Sign out"),
  ];
  update(fixture("#account"), parts);
}

/** @param {unknown} error */
function explain(error) {
  if (!(error instanceof Refusal && error.status === 401)) {
    return h("div.message", {}, h("h1", {}, "This cannot be shown"), h("p", {}, error instanceof Error && sentence(error.message)));
  }
  identity = undefined;
  const how = h("p", {}, "Run this on a host of the cluster, and open the link that it prints.");
  return h("div.message", {}, h("h1", {}, "Sign in"), how, h("pre", {}, "gridmill web"));
}

async function show() {
  const [turn, began] = [++latest, performance.now()];
  const [path = "", search] = location.hash.replace(/^#\/?/, "").split("?");
  const [section = "", name] = path.split("/");
  const [view, rest = 1] = PAGES.get(name ? `${section}/NAME` : section) ?? [];
  [isStale, isResting] = [false, true];
  let content;
  try {
    if (!hasToken()) throw new Refusal(401, "");
    if (!view) throw new Error("there is no such page");
    identity ??= await call("Identity", "session");
    content = await view({ name: name && decodeURIComponent(name), parameters: new URLSearchParams(search) });
  } catch (error) {
    // While the master is away, what it last said is better than nothing.
    const isAway = error instanceof Refusal ? error.status === 503 : !isLive;
    content = isAway && path === shownPath && main.firstElementChild?.matches(".page") ? undefined : [explain(error)];
  }
  if (turn !== latest) return;
  if (content) update(main, h("div.page", { "data-key": path }, ...content));
  if (path !== shownPath) main.focus({ preventScroll: true }), scrollTo(0, 0);
  shownPath = path;
  document.title = `${main.querySelector("h1")?.textContent} · Gridmill`;
  document.querySelectorAll("nav a").forEach((link) => {
    link.setAttribute("aria-current", link.getAttribute("href") === `#/${section}` ? "page" : "false");
  });
  showAccount();
  setTimeout(wake, Math.max(rest * 1000, (performance.now() - began) * REST_FACTOR), turn);
}

/** @param {number} turn */
function wake(turn) {
  if (turn !== latest) return;
  isResting = false;
  if (isStale) refresh();
}

function refresh() {
  isStale = true;
  if (!isResting && !document.hidden) void show();
}

async function navigate() {
  const code = location.hash.match(/^#\/sign-in\/(\w+)$/)?.[1];
  if (code) {
    history.replaceState(null, "", "#/");
    identity = undefined;
    await signIn(code).catch((/** @type {Error} */ error) => tell(sentence(error.message)));
  }
  await show();
}

addEventListener("hashchange", navigate);
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search instanceof HTMLElement && event.target !== search) event.preventDefault(), search.focus();
});
fixture("#skip").onclick = () => main.focus();
await navigate();
setInterval(refresh, TICK_MS);
void follow(refresh, (state) => ((isLive = state), showAccount()));
