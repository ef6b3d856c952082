// A figure over time. The drawing stretches to any width, and its labels are ordinary text laid over it.

import { h } from "./dom.js";

/**
 * @typedef {object} Step A value that holds for a while.
 * @property {number} from
 * @property {number} until
 * @property {number} value
 * @property {number} [peak]
 */

/**
 * @typedef {object} Chart
 * @property {string} label
 * @property {string} tone
 * @property {Step[]} steps In order, with no gaps.
 * @property {(value: number) => string} showValue
 * @property {(time: number) => string} showTime
 * @property {{ label: string, value: number | null | undefined }} [limit] Drawn as a dashed line.
 * @property {boolean} [isBytes] Then round figures are powers of two.
 */

/**
 * A round figure above `most`, of which half is round too.
 * @param {number} most
 * @param {boolean} isBytes
 */
function ceiling(most, isBytes) {
  const [base, factors] = isBytes ? [2, [1, 1.5, 2]] : [10, [1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 8, 10]];
  const wanted = Math.max(most * 1.02, isBytes ? 1024 : 1);
  const unit = base ** Math.floor(Math.log(wanted) / Math.log(base));
  return unit * (factors.find((factor) => unit * factor >= wanted) ?? base);
}

/** @param {Chart} chart */
export function chart({ label, tone, steps, showValue, showTime, limit, isBytes = false }) {
  const [start, end] = [steps[0]?.from ?? 0, steps.at(-1)?.until ?? 1];
  const most = Math.max(0, ...steps.map((step) => step.peak ?? step.value));
  const top = limit?.value && limit.value >= most ? limit.value : ceiling(most, isBytes);
  const x = (/** @type {number} */ time) => ((time - start) / (end - start || 1)) * 100;
  const y = (/** @type {number} */ value) => 100 - (value / top) * 100;
  const line = (/** @type {(step: Step) => number} */ of) =>
    `M${steps.map((step) => `${x(step.from)},${y(of(step))}H${x(step.until)}`).join("L") || "0,100"}`;
  const area = (/** @type {(step: Step) => number} */ of) => `${line(of)}V100H0Z`;

  /** Shows one step's figures, or none. @type {(event: Event, pick: (shown: number) => number) => void} */
  const read = (event, pick) => {
    const readout = /** @type {HTMLElement} */ (/** @type {Element} */ (event.currentTarget).querySelector("output"));
    const index = pick(Number(readout.dataset.index ?? steps.length));
    const step = steps[index];
    if (!step) return readout.replaceChildren();
    const peak = step.peak !== undefined && step.peak > step.value * 1.05 ? `, peak ${showValue(step.peak)}` : "";
    const left = x((step.from + step.until) / 2);
    const words = h("span", {}, h("strong", {}, showValue(step.value)), `${peak} at ${showTime(step.from)}`);
    readout.replaceChildren(h(left > 50 ? "span.cursor.flipped" : "span.cursor", { style: `left: ${left}%` }, words));
    readout.dataset.index = String(index);
  };
  /** @param {Event} event */
  const onpointermove = (event) => {
    const box = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    const at = ((/** @type {PointerEvent} */ (event).clientX - box.left) / box.width) * 100;
    read(event, () => steps.findIndex((step) => x(step.until) >= at));
  };
  /** @param {Event} event */
  const onkeydown = (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[/** @type {KeyboardEvent} */ (event).key];
    read(event, (shown) => (move ? Math.max(0, Math.min(steps.length - 1, shown + move)) : -1));
  };

  const drawing = h(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    h("path.rules", { d: "M0,0H100M0,50H100M0,100H100" }),
    h("path.peak", { d: area((step) => step.peak ?? 0) }),
    h("path.area", { d: area((step) => step.value) }),
    h("path.line", { d: line((step) => step.value) }),
  );
  const summary = `${label}: at most ${showValue(most)}. The arrow keys read it.`;
  const listeners = { onpointermove, onkeydown, onpointerleave: (/** @type {Event} */ event) => read(event, () => -1) };
  return h(
    "div.chart",
    { "data-tone": tone },
    h("div.levels", { "aria-hidden": "true" }, [top, top / 2].map((level) => h("span", {}, showValue(level))), h("span", {}, 0)),
    h(
      "div.plot",
      { tabindex: 0, role: "group", "aria-label": summary, ...listeners },
      drawing,
      h("output", { "data-own": true }),
      limit?.value != null &&
        h("div.limit", { style: `top: ${y(limit.value)}%` }, h("span", {}, limit.value === top ? limit.label : `${limit.label}: ${showValue(limit.value)}`)),
    ),
    h("div.times", { "aria-hidden": "true" }, [start, (start + end) / 2, end].map((time) => h("span", {}, showTime(time)))),
  );
}
