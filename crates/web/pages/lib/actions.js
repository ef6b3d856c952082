// Holding, releasing and deleting a job. The master decides who may, and its refusal is shown as it is.

import { call } from "./api.js";
import { fixture, h } from "./dom.js";

/** @typedef {import("./api.js").Schemas} Schemas */

const NOTICE_MS = 6000;
let noticeTimer = 0;

/** @param {string} text */
export function tell(text) {
  fixture("#notice").textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => fixture("#notice").replaceChildren(), NOTICE_MS);
}

/** @param {Schemas["Summary"]} job */
export function buttons(job) {
  /** @type {[boolean, Schemas["Action"], string, string][]} */
  const all = [
    [job.tasks.waiting > 0 || (job.tasks.held > 0 && !job.has_user_hold), "hold", "Hold", "held"],
    [job.has_user_hold, "release", "Release", "released"],
    [job.tasks.error > 0, "clear_error", "Clear error", "cleared"],
    [!job.ended, "delete", "Delete", "deleted"],
  ];
  const offered = all.filter(([applies]) => applies).map(([, action, text, done]) => {
    const onclick = () => act(job, action, done);
    const attributes = { type: "button", "aria-label": `${text} job ${job.id}`, onclick };
    return h(action === "delete" ? "button.danger" : "button", attributes, text);
  });
  return h("div.buttons", { "data-key": job.id }, offered);
}

/**
 * @param {Schemas["Summary"]} job
 * @param {Schemas["Action"]} action
 * @param {string} done
 */
async function act(job, action, done) {
  if (action === "delete" && !(await confirmDeletion(job))) return;
  try {
    const { changed } = await call("Acted", `jobs/${job.id}/actions`, { method: "POST", body: { action } });
    tell(changed ? `Job ${job.id} is ${done}.` : `Job ${job.id} is unchanged.`);
  } catch (error) {
    tell(error instanceof Error ? error.message : String(error));
  }
}

/**
 * @param {Schemas["Summary"]} job
 * @returns {Promise<boolean>}
 */
function confirmDeletion(job) {
  const dialog = /** @type {HTMLDialogElement} */ (
    h(
      "dialog",
      { "aria-labelledby": "question" },
      h("h2", { id: "question" }, `Delete job ${job.id}?`),
      h("p", {}, "All that waits or runs of ", h("strong", {}, job.name), `, which belongs to ${job.owner}, will end.`),
      h(
        "div.buttons",
        {},
        h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Keep it"),
        h("button.danger.solid", { type: "button", onclick: () => dialog.close("delete") }, "Delete it"),
      ),
    )
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => (dialog.remove(), resolve(dialog.returnValue === "delete")));
  });
}
