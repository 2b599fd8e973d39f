// How each backend service's capacity is divided among clusters.
import { parseName } from "./api.js";
import { h } from "./dom.js";
import { derived, inventory, loadClusters } from "./inventory.js";
import { card, count, empty, number, paged, searchBox, searched } from "./widgets.js";

const pageSize = 20;
const colours = 6;
const percent = new Intl.NumberFormat("en", { style: "percent" }).format;

export const shareNote = "Capacity share: healthy endpoints × capacity scaler. Not measured requests.";

/** @param {Backend[]} backends @param {(backend: Backend) => number | undefined} of */
const sum = (backends, of) => backends.reduce((total, backend) => total + (backend.attached ? of(backend) ?? 0 : 0), 0);

/** Groups clusters by the backend services that they are on. */
export const servicesOf = derived((/** @type {Cluster[]} */ clusters) => {
  const members = clusters.flatMap((cluster) =>
    [...Map.groupBy(cluster.status?.backends ?? [], (backend) => backend.backendService ?? "")].map(([service, backends]) => ({
      service, cluster: cluster.name ?? "",
      healthy: sum(backends, (b) => b.healthyEndpoints),
      weight: sum(backends, (b) => (b.healthyEndpoints ?? 0) * (b.capacity ?? 0)),
    })));
  return [...Map.groupBy(members, (member) => member.service)]
    .map(([name, members]) => ({ name, members, text: [name, ...members.map((m) => parseName(m.cluster).id)].join(" ").toLowerCase() }))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
});

/** @param {ReturnType<typeof servicesOf>[0]} service */
export function share({ name, members }) {
  const total = members.reduce((total, member) => total + member.weight, 0);
  const parts = name.split("/");
  return h("div.share", {},
    h("div", {}, h("strong", {}, parts.at(-1)), " ", h("span.muted", {}, `${parts[1]} · ${parts.at(-3)}`), " ",
      !total && h("span", { "data-tone": "bad" }, "No healthy capacity in these clusters")),
    h("div.bar", { "aria-hidden": "true" }, members.map((m, i) => h("i", { "data-colour": i % colours, "--part": total && m.weight / total }))),
    h("ul", {}, members.map((m, i) =>
      h("li", {}, h("i", { "data-colour": i % colours }), h("a", { href: `#/${m.cluster}` }, parseName(m.cluster).id),
        h("span.muted", {}, `${parseName(m.cluster).location} · ${number(m.healthy)} healthy`), h("b", {}, percent(total && m.weight / total))))));
}

function render() {
  // A share worked out from part of the fleet would be wrong.
  if (!inventory.clusters || !inventory.whole) return empty("Reading the fleet…", "");
  const all = servicesOf(inventory.clusters);
  const { shown, pager } = paged(searched(all), pageSize);
  return [
    h("div.title", {}, h("div", {}, h("h1", {}, "Traffic"), h("p.muted", {}, count(all.length, "backend service"))), searchBox("Search backend service or cluster  ( / )")),
    card("Share by cluster", shareNote, shown.map(share),
      !shown.length && empty("No backend services", all.length ? "None matches the search." : "They appear once a Service with autoneg's annotations runs in a cluster.")),
    pager,
  ];
}

/** @returns {Page} */
export const trafficPage = () => ({ title: "Traffic", loaders: [loadClusters], render });
