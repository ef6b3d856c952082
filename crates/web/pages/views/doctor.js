// The doctor's findings, each with its evidence and its mend.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, sentence } from "../lib/format.js";
import { badge, card, empty, heading, table } from "../lib/parts.js";

export async function doctor() {
  const { findings, containment } = await call("Report", "doctor");
  const serious = findings.filter(({ severity }) => severity === "serious").length;
  const cards = findings.map(({ severity, check, subject, evidence, mend }) => {
    const verdict = [h("code", {}, check), badge(severity === "serious" ? "error" : "held", sentence(severity))];
    return card(sentence(subject), verdict, h("p", {}, evidence), h("pre.mend", {}, mend));
  });
  const rows = containment.map(({ description, hosts }) => [description, hosts.length > 8 ? count(hosts.length, "host") : hosts.join(", ")]);
  return [
    heading("Doctor", findings.length > 0 ? `${count(findings.length, "finding")}, ${serious || "none"} serious` : "No findings"),
    cards.length > 0 ? cards : h("div.card", {}, empty("Nothing is wrong that the doctor knows how to find.")),
    card("Containment", "how each host holds its jobs", table(["In force", "Hosts"], rows)),
  ];
}
