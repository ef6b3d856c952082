// Advance reservations on an axis of time.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, length, moment } from "../lib/format.js";
import { badge, empty, heading, hostLink } from "../lib/parts.js";

const HOSTS_SHOWN = 4;

export async function reservations() {
  const answer = await call("Reservations", "reservations");
  const now = Date.parse(answer.now);
  const all = answer.reservations.map((it) => ({ ...it, from: Date.parse(it.start), until: Date.parse(it.end) }));
  all.sort((a, b) => a.from - b.from);
  const end = now + 1.04 * (Math.max(now + 3600e3, ...all.map((it) => it.until)) - now);
  const x = (/** @type {number} */ time) => Math.max(0, (time - now) / (end - now)) * 100;

  const rows = all.map(({ id, name, owner, slots, placement, from, until }) => {
    const hosts = [...new Set(placement.map(({ host }) => host))];
    const where = hosts.slice(0, HOSTS_SHOWN).flatMap((host) => [" ", hostLink(host)]);
    const isOpen = from <= now;
    const label = h(
      "div",
      {},
      h("strong", {}, name ?? `Reservation ${id}`),
      isOpen && [" ", badge("running", "Open")],
      h("p.note", {}, `No. ${id} of ${owner}: ${count(slots, "slot")} on`, where, hosts.length > HOSTS_SHOWN && " …"),
    );
    const stretch = h("i", { "data-tone": isOpen ? "running" : "reserved", style: `left: ${x(from)}%; width: ${x(until) - x(from)}%` });
    const when = `${moment(from, false)} to ${moment(until, false)} · ${length((until - from) / 1000)}`;
    return h("li", {}, label, h("div", {}, h("div.track", { "aria-hidden": "true" }, stretch), h("p.note", {}, when)));
  });
  const ticks = [0, 1, 2, 3].map((quarter) => h("span", {}, quarter === 0 ? "Now" : moment(now + ((end - now) * quarter) / 4, false)));
  return [
    heading("Reservations", "Slots that are set aside in advance"),
    h(
      "div.card",
      {},
      rows.length > 0
        ? h("ol.agenda", {}, h("li", { "aria-hidden": "true" }, h("div"), h("div.ticks", {}, ticks)), rows)
        : empty("Nothing is reserved. ", h("code", {}, "qrsub"), " makes a reservation."),
    ),
  ];
}
