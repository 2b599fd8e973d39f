// The fleet page: every cluster, with its pools' troubles counted as its own.
import { parseName } from "./api.js";
import { h } from "./dom.js";
import { derived, inventory, loadClusters, loadPools } from "./inventory.js";
import { choose, count, empty, labels, meter, number, overallState, paged, searchBox, searched, setting, state, table, words } from "./widgets.js";

const pageSize = 50;
const urgency = ["FAILED", "BLOCKED", "WAITING", "WARNING"];
const stalled = ["FAILED", "MISSING", "PAUSED"];

/** @param {Cluster} cluster @param {NodePool[]} pools */
function summarise(cluster, pools) {
  const statuses = [cluster, ...pools].map((resource) => resource.status ?? {});
  const conditions = statuses.flatMap((status) => status.conditions ?? []);
  const worst = urgency.flatMap((type) => conditions.find((c) => c.type === type) ?? [])[0];
  const attention = worst?.type === "FAILED" || worst?.type === "BLOCKED" || statuses.some((status) => stalled.includes(status.state ?? ""));
  const drift = statuses.reduce((sum, status) => sum + (status.drift?.length ?? 0), 0);
  const tags = Object.entries(cluster.labels ?? {}).map((pair) => pair.join("="));
  const { project, location, id } = parseName(cluster.name);
  return {
    cluster, pools, worst, attention, drift,
    rank: attention ? 0 : cluster.reconciling ? 1 : drift ? 2 : 3,
    text: [`${project}/${location}/${id}`, overallState(cluster, pools), cluster.status?.version, ...tags, ...conditions.map((c) => c.reason)].join(" ").toLowerCase(),
  };
}

/** @typedef {ReturnType<typeof summarise>} Row */

const rowsOf = derived((/** @type {Cluster[]} */ clusters, /** @type {typeof inventory.pools} */ pools) =>
  clusters.map((cluster) => summarise(cluster, pools?.get(cluster.name ?? "") ?? [])).sort((a, b) => a.rank - b.rank));

/** @type {{key: string, title: string, tone?: string, has: (row: Row) => unknown}[]} */
const groups = [
  { key: "", title: "Clusters", has: () => true },
  { key: "attention", title: "Need attention", tone: "bad", has: (row) => row.attention },
  { key: "changing", title: "Changing", tone: "busy", has: (row) => row.cluster.reconciling },
  { key: "drifted", title: "Drifted", tone: "warn", has: (row) => row.drift },
];

/** @param {Row} row */
function activity({ worst, pools, attention }) {
  const moving = pools.find((pool) => pool.status?.rotation);
  const rotation = moving?.status?.rotation;
  if (rotation && !attention) return meter(`${parseName(moving.name).pool}: ${words(rotation.phase ?? "MOVING").toLowerCase()}`, rotation.nodesMoved, rotation.nodesTotal);
  return worst && h("span.clip", { title: worst.message, "data-tone": attention && "bad" }, worst.message);
}

/** @param {Row} row */
function cells(row) {
  const { name, status = {} } = row.cluster;
  const { project, location, id } = parseName(name);
  return [
    [h("a.name", { href: `#/${name}` }, id), h("small", {}, `${project} · ${location}`)],
    state(overallState(row.cluster, row.pools)), h("code", {}, status.version), inventory.pools && row.pools.length, row.cluster.spec && number(status.nodeCount ?? 0),
    row.drift ? h("span", { "data-tone": "warn" }, count(row.drift, "field")) : h("span.muted", {}, "None"),
    labels(row.cluster.labels), activity(row),
  ];
}

function render() {
  if (!inventory.clusters) return empty("Reading the fleet…", "");
  const all = rowsOf(inventory.clusters, inventory.pools);
  const found = searched(all);
  const chosen = groups.find((group) => group.key === setting("show")) ?? groups[0];
  const { shown, pager } = paged(found.filter(chosen.has), pageSize);
  const nodes = all.reduce((sum, row) => sum + (row.cluster.status?.nodeCount ?? 0), 0);
  const loading = !inventory.whole || !inventory.pools;
  return [
    h("div.title", { "aria-busy": String(loading) },
      h("div", {}, h("h1", {}, "Fleet"), h("p.muted", {}, `${count(all.length, "cluster")} and ${count(nodes, "node")}`, loading && " so far…")),
      searchBox("Search name, label, state or version  ( / )")),
    h("div.tiles", {}, groups.map((group) => {
      const size = found.filter(group.has).length;
      return h("button.card", { "aria-pressed": String(group === chosen), onclick: () => choose("show", group.key) },
        h("span.muted", {}, group.title), h("b", { "data-tone": size > 0 && group.tone }, number(size)));
    })),
    h("section.card", { "aria-label": "Clusters" },
      shown.length ? table(["Cluster", "State", "Version", "Pools", "Nodes", "Drift", "Labels", "Activity"], shown.map(cells))
        : all.length ? empty("No cluster matches", "Change the search, or choose Clusters above.")
        : empty("No clusters yet", ["Declare one with ", h("code", {}, "windlass apply"), ", or start from yours with ", h("code", {}, "windlass import"), "."])),
    pager,
  ];
}

/** @returns {Page} */
export const fleetPage = () => ({ title: "Fleet", loaders: [loadClusters, loadPools], render });
