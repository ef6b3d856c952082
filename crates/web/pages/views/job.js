// One job: why it waits, how it ended, what it used and wrote, and all that happened to it.

import { buttons } from "../lib/actions.js";
import { Refusal, call, query } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, length, moment, number, sentence, size, tasks } from "../lib/format.js";
import { badge, card, choices, empty, facts, heading, hostLink, progress, standing, table } from "../lib/parts.js";
import { usageCards } from "./usage.js";

/** @typedef {import("../lib/api.js").Schemas} Schemas */

/** @param {import("../lib/parts.js").Route} route */
export async function job({ name = "", parameters }) {
  const [path, task, stream] = [`jobs/${encodeURIComponent(name)}`, parameters.get("task"), parameters.get("stream")];
  const [summary, why, log, usage, output] = await Promise.all([
    call("Summary", `${path}/summary`),
    call("JobExplanation", path + query({ task })),
    call("Log", `${path}/log${query({ task })}`),
    call("UsageReport", `${path}/usage${query({ task })}`),
    call("Output", `${path}/output${query({ task, stream })}`).catch((error) => {
      if (error instanceof Refusal && error.status === 403) return { problem: "only its owner and managers may read it" };
      throw error;
    }),
  ]);
  const trail = [h("a", { href: "#/jobs" }, "Jobs"), " / ", task ? [h("a", { href: `#/${path}` }, name), ` / task ${task}`] : name];
  const streams = ["stdout", "stderr"].map((own) => {
    return { text: own, href: `#/${path}${query({ task, stream: own })}`, isCurrent: own === (stream ?? "stdout") };
  });
  return [
    heading(summary.name, trail, buttons(summary)),
    particulars(summary),
    why.waiting && waiting(why.waiting),
    why.endings.length + why.removals.length > 0 && endings(why, summary.is_array),
    usage.task && usageCards(usage, usage.task),
    usage.task && card("End of its output", choices("Stream", streams), outputText(output)),
    timeline(log, summary.id),
  ];
}

/** @param {Schemas["Summary"]} job */
function particulars(job) {
  const { resources, queues, pe } = job.requests;
  const requests = [
    ...Object.entries(resources).map(([name, value]) => `-l ${name}=${value}`),
    ...queues.map((queue) => `-q ${queue}`),
  ];
  const all = facts([
    ["State", standing(job)],
    ["Owner", job.owner],
    ["Project", job.project],
    ["Tasks", job.is_array && number(job.all_tasks)],
    ["Slots", number(job.slots) + (pe ? ` in ${pe}` : "")],
    ["Host", job.host && [hostLink(job.host), job.hosts > 1 && ` and ${job.hosts - 1} more`]],
    ["Submitted", moment(job.submitted)],
    ["Started", job.started && moment(job.started)],
    ["Ended", job.ended && moment(job.ended)],
    ["Asks for", requests.length > 0 && h("code", {}, requests.join(" "))],
  ]);
  return h("div.card", {}, all, job.is_array && progress(job));
}

/** @param {Schemas["Waiting"]} waiting */
function waiting({ blockers, deciding, fits_now, possible, remedy, forecast, reserved, jobs_ahead, first_ahead, funnel, hosts_considered }) {
  const [reason, ...others] = [...blockers, deciding];
  const outlook = forecast
    ? `By ${moment(forecast)}, in ${length((Date.parse(forecast) - Date.now()) / 1000)}, if running jobs use all their time`
    : "None: no time limit settles it";
  const ahead = first_ahead.flatMap((id) => [" ", h("a", { href: `#/jobs/${id}` }, id)]);
  let left = hosts_considered;
  const stages = funnel.map(({ hosts, reason }) => [reason, number(hosts), number((left -= hosts))]);
  return card(
    "Why it waits",
    possible ? reserved && badge("reserved", "Room is being kept") : badge("error", "It can never run here"),
    h("p.verdict", { "data-tone": possible ? "waiting" : "error" }, reason),
    others.length > 0 && h("ul.reasons", {}, others.map((other) => h("li", {}, other))),
    facts([
      ["Forecast", possible && !fits_now && outlook],
      ["What would help", remedy && sentence(remedy)],
      ["Ahead of it", jobs_ahead > 0 && [`${count(jobs_ahead, "job")}, first`, ...ahead]],
    ]),
    stages.length > 1 && table([`Of ${count(hosts_considered, "host")}`, ">Ruled out", ">Left"], stages),
  );
}

/**
 * @param {Schemas["JobExplanation"]} why
 * @param {boolean} isArray
 */
function endings({ endings, removals }, isArray) {
  const lines = endings.slice(0, 20).map(({ tasks: own, final, attempts, outcome }) => {
    const label = final ? (outcome.success ? "Succeeded" : "Failed") : count(attempts, "earlier attempt");
    const how = outcome.message ?? `exit status ${outcome.exit_status}`;
    return h("li", {}, badge(outcome.success ? "done" : "error", label), isArray ? ` tasks ${tasks(own)}: ` : " ", how);
  });
  return card("How it ended", null, h("ul.reasons", {}, lines, removals.map((line) => h("li", {}, sentence(line)))));
}

/** @param {Schemas["Output"]} output */
function outputText({ path, file_bytes, text, problem }) {
  if (text == null) return empty(`${sentence(problem ?? "")}.`);
  const lines = h("pre.output", { tabindex: 0, role: "group", "aria-label": "Output" }, h("span", {}, text));
  return [text ? lines : empty("The file is empty."), h("p.note", {}, `${path} · ${size(file_bytes ?? 0)}`)];
}

/**
 * @param {Schemas["Log"]} log
 * @param {number} id
 */
function timeline({ events, omitted }, id) {
  const entries = events.map(({ time, tasks: own, event, message, by, outcome }) => {
    const tone = outcome ? (outcome.success ? "done" : "error") : { started: "running", held: "held", error: "error" }[event];
    const subject = own && [h("a", { href: `#/jobs/${id}?task=${own[0]?.first}` }, `Task ${tasks(own)}`), " "];
    const words = h("span", {}, subject, own ? message : sentence(message), by && h("span.note", {}, ` by ${by}`));
    return h("li", { "data-tone": tone ?? "no_demand" }, h("time", { datetime: time }, moment(time)), words);
  });
  const list = h("ol.timeline", { tabindex: 0, "aria-label": "Events, the latest first" }, entries.reverse());
  return card("Timeline", omitted > 0 && `without ${count(omitted, "earlier event")}`, list);
}
