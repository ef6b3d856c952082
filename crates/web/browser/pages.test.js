// The pages in Chromium, against the cell that the environment names. `.ci/web` runs it in a new one.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { after, afterEach, before, test } from "node:test";
import { chromium } from "playwright-core";

const MARKUP = "<img&#32;src=x&#32;onerror=alert(1)><b>\"'";
const OUTPUT = "</pre><script>alert(1)</script>";

/** @param {string} command */
const sh = (command) => execSync(command, { encoding: "utf8", stdio: "pipe", env: { ...process.env, MARKUP, OUTPUT } }).trim();

const link = sh("gridmill web");
const base = link.slice(0, link.indexOf("#"));
const browser = await chromium.launch({
  executablePath: sh("command -v chromium"),
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
const page = await browser.newPage();
page.setDefaultTimeout(60_000);

/** Script errors, breaches of the security policy, pop-ups, and requests to anywhere else. @type {string[]} */
const mishaps = [];
page.on("pageerror", (error) => mishaps.push(error.message));
page.on("dialog", (dialog) => (mishaps.push(dialog.message()), dialog.dismiss()));
page.on("console", (line) => line.type() === "error" && !line.text().includes("Failed to load") && mishaps.push(line.text()));
page.on("request", (request) => request.url().startsWith(base) || mishaps.push(request.url()));

/** @param {string} path */
async function open(path) {
  await page.goto(`${base}#/${path}`);
  await page.locator(`.page[data-key="${path.split("?")[0]}"]`).waitFor();
}

/**
 * @param {string | RegExp} text
 * @param {string} within
 */
const see = (text, within = "main") => page.locator(within).getByText(text).first().waitFor();

before(() => {
  writeFileSync("tree", "id=0\nname=Root\ntype=0\nshares=1\nchildnodes=1\nid=1\nname=default\ntype=0\nshares=1\nchildnodes=NONE\n");
  writeFileSync("job", 'echo "$OUTPUT"; sleep 600\n');
  sh("qconf -mattr queue slots 4 all.q && qconf -Astree tree");
  sh('qsub -cwd -N "$MARKUP" -v OUTPUT -l h_rt=3600,m_mem_free=64M job');
  sh("qsub -cwd -N wide -pe smp 4 -l h_rt=60 -b y true && qsub -cwd -N huge -pe smp 9 -b y true");
  sh("qrsub -N '<i>course' -a 209001011200 -d 600 -pe smp 2");
});
afterEach(() => assert.deepEqual(mishaps.splice(0), []));
after(() => browser.close());

test("nothing is shown before the link is opened, and the link leaves the address", async () => {
  await open("jobs");
  await see("gridmill web");
  await page.goto(link);
  await see("Slots in use");
  assert.equal(page.url(), `${base}#/`);
  await see("Live", "header");
});

test("every page says what it should, and fits a phone and a desktop in light and dark", async () => {
  /** @type {[string, ...(string | RegExp)[]][]} */
  const pages = [
    ["", "1 of 4", "The ready jobs need more slots together"],
    ["hosts", "1 / 4"],
    [`hosts/${sh("qconf -sel")}`, "3 of 4 slots free", "Job 2", MARKUP],
    ["jobs", MARKUP, "wide"],
    ["jobs/1", MARKUP, OUTPUT, "asked for", /^Started on all\.q/],
    ["jobs/2", "wants 4 slots", /^By \S+.*if running jobs use all their time/, "It would start now with 3 slots"],
    ["jobs/3", "It can never run here"],
    ["jobs/99", 'Job "99" does not exist'],
    ["shares", sh("id -un"), "100%"],
    ["reservations", "<i>course", "10 min"],
    ["doctor", "job-never-runs", "gridmill why 3"],
  ];
  const grounds = new Set();
  for (const [path, ...texts] of pages) {
    await open(path);
    for (const text of texts) await see(text);
    assert.equal(await page.locator("main img, main script").count(), 0, path);
    for (const [width, colorScheme] of /** @type {const} */ ([[360, "dark"], [1280, "light"]])) {
      await page.setViewportSize({ width, height: 800 });
      await page.emulateMedia({ colorScheme });
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width, path);
      grounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
    }
  }
  assert.equal(grounds.size, 2);
});

test("a plot is read with the arrow keys", async () => {
  await open("jobs/1");
  await page.getByRole("group", { name: /^Memory/ }).press("ArrowLeft");
  await see(/iB at \d/, "output");
});

test("the keyboard alone searches, holds, releases and deletes, and the list follows", async () => {
  await open("jobs");
  await page.keyboard.press("/");
  await page.keyboard.type("WID");
  await page.getByRole("link", { name: "huge" }).waitFor({ state: "detached" });
  const tabTo = async (/** @type {string} */ label) => {
    await page.getByRole("button", { name: label }).waitFor();
    for (let tabs = 0; (await page.evaluate(() => document.activeElement?.ariaLabel)) !== label; tabs++) {
      assert.ok(tabs < 30, `Tab never reaches ${label}`);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
  };
  await tabTo("Hold job 2");
  await see("Held", "tbody");
  assert.match(sh("qstat -s h"), /wide.*hqw/);
  await tabTo("Release job 2");
  await see("Waiting", "tbody");
  await tabTo("Delete job 2");
  await page.keyboard.press("Enter");
  await page.locator("dialog").waitFor({ state: "detached" });
  assert.match(sh("qstat"), /wide/);
  await tabTo("Delete job 2");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await see("No job matches.");
  assert.doesNotMatch(sh("qstat"), /wide/);
});

test("new jobs appear by themselves, and older ones are a page away", async () => {
  await open("jobs?state=held");
  sh("for n in $(seq 51); do qsub -h -N batch-$n -b y true; done");
  await see("batch-51");
  await page.getByRole("link", { name: "Older" }).click();
  await see(/^batch-1$/);
  assert.equal(await page.locator("tbody tr").count(), 1);
});

test("a restart of the master is outlived, and signing out ends the session", async () => {
  await open("jobs");
  sh("gridmill down");
  await see("Reconnecting", "header");
  sh("gridmill up && qsub -h -N afterwards -b y true");
  await see("afterwards");
  await page.getByRole("button", { name: "Sign out" }).click();
  await see("gridmill web");
  assert.doesNotMatch(sh("gridmill token list"), /session/);
});
