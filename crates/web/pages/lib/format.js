// Figures as people read them.

/** @param {number} value */
export function number(value) {
  return value.toLocaleString("en", { maximumFractionDigits: Math.abs(value) < 10 ? 2 : 0 });
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number} fraction */
export function percent(fraction) {
  return `${(fraction * 100).toFixed(fraction > 0 && fraction < 0.1 ? 1 : 0)}%`;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${Number((bytes / 1024 ** power).toPrecision(3))} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

/** The two largest units. @param {number} seconds */
export function length(seconds) {
  if (seconds > 0 && seconds < 0.9995) return `${Number((seconds * 1000).toPrecision(2))} ms`;
  const whole = Math.max(0, Math.round(seconds));
  const amounts = [whole / 86400, (whole / 3600) % 24, (whole / 60) % 60, whole % 60].map(Math.floor);
  const parts = amounts.map((amount, at) => (amount > 0 ? `${amount} ${["d", "h", "min", "s"][at]}` : ""));
  const first = parts.findIndex(Boolean);
  return first < 0 ? "0 s" : parts.slice(first, first + 2).join(" ").trim();
}

/** @param {string} time */
export function since(time) {
  return length(Math.floor((Date.now() - Date.parse(time)) / 1000));
}

/**
 * In the browser's zone, with the date unless it is today's.
 * @param {string | number} time
 * @param {boolean} withSeconds
 */
export function moment(time, withSeconds = true) {
  const [date, today] = [new Date(time), new Date()];
  const clock = date.toLocaleTimeString("en-GB", { timeStyle: withSeconds ? "medium" : "short" });
  const year = date.getFullYear() === today.getFullYear() ? undefined : "numeric";
  const day = date.toLocaleDateString("en-GB", { day: "numeric", month: "short", year });
  return date.toDateString() === today.toDateString() ? clock : `${day} ${clock}`;
}

/** @param {string} text */
export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {{ first: number, last: number, step: number }[]} ranges */
export function tasks(ranges) {
  const shown = ranges.slice(0, 4).map(({ first, last, step }) => {
    return first === last ? first : `${first}-${last}${step > 1 ? `:${step}` : ""}`;
  });
  return shown.join(", ") + (ranges.length > shown.length ? ", …" : "");
}
