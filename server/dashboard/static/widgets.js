// The pieces that several pages share.
import { h, redraw } from "./dom.js";

/** @type {Record<string, string>} */
const tones = { RUNNING: "good", FAILED: "bad", MISSING: "bad", BLOCKED: "bad", PAUSED: "warn", DRAINED: "warn", WARNING: "warn" };

/** Turns AWAITING_WORKLOADS into "Awaiting workloads". */
export const words = (constant = "") => constant.charAt(0) + constant.slice(1).toLowerCase().replaceAll("_", " ");

export const number = new Intl.NumberFormat("en").format;

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** The time since a timestamp, such as "5m". */
export function age(timestamp = "") {
  const seconds = Math.max(0, (Date.now() - Date.parse(timestamp)) / 1000);
  /** @type {[number, string][]} */
  const units = [[86400, "d"], [3600, "h"], [60, "m"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)}${unit}`;
}

export const state = (name = "UNKNOWN") => h("span.state", { "data-tone": tones[name.replace("POOL_", "")] ?? "busy" }, words(name));

/** A cluster's own state stays RUNNING whatever its pools do, so theirs shows through. @param {Cluster} cluster @param {NodePool[]} pools */
export function overallState(cluster, pools) {
  if (cluster.status?.state !== "RUNNING") return cluster.status?.state;
  const states = pools.map(({ status }) => (status?.conditions?.some((c) => c.type === "BLOCKED") ? "BLOCKED" : status?.state ?? "RUNNING"));
  const unusual = states.find((name) => tones[name] === "bad") ?? states.find((name) => name !== "RUNNING");
  return unusual ? `POOL_${unusual}` : "RUNNING";
}

/** @param {string} tone @param {Child} title @param {Child} text */
export const notice = (tone, title, text) => h("div.notice", { "data-tone": tone }, h("strong", {}, title), h("p", {}, text));

/** @param {Condition} c @param {string} [pool] */
export const condition = (c, pool) =>
  notice(tones[c.type ?? ""] ?? "busy",
    [words(c.type), pool && ` · pool ${pool}`, h("code", {}, c.reason), c.startTime && h("span.muted", {}, `for ${age(c.startTime)}`)], c.message);

/** @param {string} title @param {Child} text */
export const empty = (title, text) => h("div.empty", {}, h("strong", {}, title), h("p", {}, text));

/** @param {string} title @param {Child} note @param {Child[]} children */
export const card = (title, note, ...children) =>
  h("section.card", { "aria-label": title }, h("div.card-head", {}, h("h2", {}, title), h("span.muted", {}, note)), children);

/** @param {string[]} headings @param {Child[][]} rows */
export const table = (headings, rows) =>
  h("div.scroll", {}, h("table", {},
    h("thead", {}, h("tr", {}, headings.map((text) => h("th", { scope: "col" }, text)))),
    h("tbody", {}, rows.map((cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell)))))));

/** @param {Record<string, string>} [all] */
export const labels = (all = {}) => Object.entries(all).map(([key, value]) => h("span.tag", {}, `${key}=${value}`));

/** @param {string} label @param {number} done @param {number} total */
export const meter = (label, done = 0, total = 0) =>
  h("div.meter", {},
    h("span", {}, label), h("b", {}, `${number(done)} of ${number(total)}`),
    h("div.bar", { "aria-hidden": "true" }, h("i", { "--part": total ? Math.min(1, done / total) : 0 })));

/** A setting of the page. It is kept in the address, so that a link brings it along. @param {string} name */
export const setting = (name) => new URLSearchParams(location.hash.split("?")[1]).get(name) ?? "";

/** Changes one setting, and goes back to the first page unless that is the setting. @param {string} name @param {string} value */
export function choose(name, value) {
  const [path, query] = location.hash.split("?");
  const settings = new URLSearchParams(query);
  settings.delete("page");
  if (value) settings.set(name, value);
  else settings.delete(name);
  history.replaceState(null, "", (path || "#/") + (settings.size ? `?${settings}` : ""));
  redraw();
}

/** @param {string} hint */
export const searchBox = (hint) =>
  h("input", { type: "search", "aria-label": "Search", placeholder: hint, value: setting("q"), oninput: (event) => choose("q", event.target.value) });

/** Keeps the items whose text has every word of the search. @template {{text: string}} T @param {T[]} items */
export function searched(items) {
  const terms = setting("q").toLowerCase().split(/\s+/);
  return items.filter((item) => terms.every((term) => item.text.includes(term)));
}

/** Returns the chosen page of items, and the buttons to turn it. @template T @param {T[]} items @param {number} size */
export function paged(items, size) {
  const last = Math.ceil(items.length / size);
  const page = Math.max(1, Math.min(parseInt(setting("page")) || 1, last));
  const turn = (/** @type {string} */ text, /** @type {number} */ to) =>
    h("button", { disabled: to < 1 || to > last, onclick: () => choose("page", String(to)) }, text);
  const range = `${number((page - 1) * size + 1)}–${number(Math.min(page * size, items.length))} of ${number(items.length)}`;
  return {
    shown: items.slice((page - 1) * size, page * size),
    pager: last > 1 && h("div.pager", {}, h("span.muted", {}, range), turn("Previous", page - 1), turn("Next", page + 1)),
  };
}
