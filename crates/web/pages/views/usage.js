// What a job used, beside what it asked for.

import { chart } from "../lib/chart.js";
import { h } from "../lib/dom.js";
import { count, length, number, sentence, size } from "../lib/format.js";
import { card, empty, table } from "../lib/parts.js";

/** @typedef {import("../lib/api.js").Schemas} Schemas */

/**
 * @param {Schemas["UsageReport"]} report
 * @param {Schemas["TaskUsage"]} task
 */
export function usageCards(report, task) {
  const beside = [report.spread && spread(report.id, report.spread), report.advice.length > 0 && advice(report)];
  return [plots(report, task), beside.some(Boolean) && h("div.columns", {}, beside)];
}

/**
 * @param {Schemas["UsageReport"]} report
 * @param {Schemas["TaskUsage"]} task
 */
function plots({ series, asked, problem, is_array }, { task, usage, slots, running }) {
  /** @type {(value: (sample: Schemas["Sample"]) => number, peak?: typeof value) => import("../lib/chart.js").Step[]} */
  const steps = (value, peak) =>
    series.map((it, at) => ({ from: series[at - 1]?.time_s ?? 0, until: it.time_s, value: value(it), peak: peak?.(it) }));
  /** @type {(total: string, options: Omit<import("../lib/chart.js").Chart, "showTime">) => Element} */
  const plot = (total, options) => {
    const caption = h("figcaption", {}, h("strong", {}, options.label), h("span.note", {}, total));
    return h("figure", {}, caption, series.length > 0 && chart({ ...options, showTime: length }));
  };
  const bytes = { isBytes: true, showValue: size };
  const all = [
    plot(`at most ${size(usage.max_rss_bytes)}`, {
      label: "Memory",
      tone: "waiting",
      steps: steps((it) => it.peak_rss_bytes),
      limit: { label: "asked for", value: asked.rss_bytes },
      ...bytes,
    }),
    asked.vmem_bytes != null &&
      plot(`at most ${size(usage.max_vmem_bytes)}`, {
        label: "Memory with swap",
        tone: "reserved",
        steps: steps((it) => it.peak_vmem_bytes),
        limit: { label: "asked for", value: asked.vmem_bytes },
        ...bytes,
      }),
    plot(`${number(usage.cpu_s / (usage.wallclock_s || 1))} cores on average`, {
      label: "CPU",
      tone: "running",
      steps: steps((it) => it.cores, (it) => it.peak_cores),
      limit: { label: "its slots", value: slots },
      showValue: number,
    }),
    plot(`${size(usage.io_bytes)} in all`, {
      label: "I/O",
      tone: "held",
      steps: steps((it) => it.io_bytes_per_s, (it) => it.peak_io_bytes_per_s),
      isBytes: true,
      showValue: (rate) => `${size(rate)}/s`,
    }),
  ];
  const time = length(usage.wallclock_s) + (asked.wallclock_s == null ? "" : ` of ${length(asked.wallclock_s)}`);
  const why = problem ?? (running ? "there are no samples yet" : "it was too short to have a history");
  const title = is_array ? `Usage of task ${task}` : "Usage";
  return card(title, time, h("div.plots", {}, all), series.length === 0 && empty(`${sentence(why)}.`));
}

/**
 * @param {number} id
 * @param {Schemas["Spread"]} spread
 */
function spread(id, { tasks, wallclock_s, cpu_s, max_rss_bytes, io_bytes }) {
  /** @type {[string, Schemas["Quantiles"], (value: number) => string][]} */
  const figures = [["Run time", wallclock_s, length], ["CPU time", cpu_s, length], ["Memory", max_rss_bytes, size], ["I/O", io_bytes, size]];
  const rows = figures.map(([name, { min, median, p90, max, max_task }, show]) => {
    const most = h("a", { href: `#/jobs/${id}?task=${max_task}`, title: `Task ${max_task}` }, show(max));
    return [name, show(min), show(median), show(p90), most];
  });
  return card("Spread", count(tasks, "task"), table(["Figure", ">Least", ">Median", ">90%", ">Most"], rows));
}

/** @param {Schemas["UsageReport"]} report */
function advice({ advice, provisional }) {
  const reasons = advice.map(({ reason }) => h("li", {}, `${sentence(reason)}.`));
  return card(
    "What to ask for next time",
    provisional && "going by what it has used so far",
    h("pre", {}, advice.map(({ option }) => option).join(" ")),
    h("ul.reasons", {}, reasons),
  );
}
