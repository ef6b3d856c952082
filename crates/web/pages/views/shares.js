// What each leaf of the share tree has had, against what it is due.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { bar, empty, heading, key, table } from "../lib/parts.js";

/** Nearer to its target than this, a share counts as on it. */
const TOLERANCE = 0.02;

export async function shares() {
  const { shares } = await call("Shares", "shares");
  const whole = Math.min(1, 1.1 * Math.max(0, ...shares.flatMap(({ target, actual }) => [target, actual]))) || 1;
  const rows = shares.map(({ path, target, actual }) => {
    const tone = actual > target + TOLERANCE ? "held" : actual < target - TOLERANCE ? "waiting" : "running";
    const mark = h("b", { style: `left: ${(target / whole) * 100}%` });
    const gauge = h("div.gauge", {}, bar([{ tone, amount: actual }], whole), mark);
    return [h("strong", {}, path.replace(/^\//, "")), gauge, percent(actual), percent(target)];
  });
  const legend = [key("waiting", "Below its target"), key("running", "On it"), key("held", "Above it"), h("span.key.mark", {}, "Target")];
  return [
    heading("Fair share", "Decayed usage against the share tree's targets"),
    rows.length > 0 && h("div.legend", {}, legend),
    h(
      "div.card.shares",
      {},
      rows.length > 0
        ? table(["Share", "Use against target", ">Used", ">Target"], rows)
        : empty("There is no share tree, or nobody has used it yet. ", h("code", {}, "qconf -astree"), " makes one."),
    ),
  ];
}
