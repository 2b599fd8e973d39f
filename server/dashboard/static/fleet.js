// The fleet page: every cluster, with its pools' troubles counted as its own.
import { parseName } from "./api.js";
import { h } from "./dom.js";
import { derived, inventory, loadClusters, loadPools, loadRollouts } from "./inventory.js";
import { rolloutLink, rolloutRows } from "./rollouts.js";
import { index, namesOf, searchBox, searched } from "./search.js";
import { attentionCell, attentionNotice, attentionOf, clusterState, overallState, unreadNote } from "./status.js";
import { choose, clusterLink, count, empty, labels, meter, number, paged, setting, table, words } from "./widgets.js";

const pageSize = 50;
const mostRollouts = 3;
const urgency = ["FAILED", "BLOCKED", "WAITING", "WARNING"];

/** @param {Cluster} cluster @param {NodePool[]} pools */
function summarise(cluster, pools) {
  const resources = [cluster, ...pools];
  const statuses = resources.map((resource) => resource.status ?? {});
  const conditions = statuses.flatMap((status) => status.conditions ?? []);
  const worst = urgency.flatMap((type) => conditions.find((c) => c.type === type) ?? [])[0];
  const attention = attentionOf(resources);
  const drift = statuses.reduce((sum, status) => sum + (status.drift?.length ?? 0), 0);
  const phrases = [
    overallState(cluster, pools),
    cluster.status?.version,
    // Every cluster has some pool that is just running, so that word is left to the overall state.
    ...statuses.map((status) => status.state !== "RUNNING" && status.state),
    // A paused rotation is still one.
    pools.some((pool) => pool.status?.rotation?.to) && "rotating",
    cluster.status?.replacement && "replacing",
    ...[...conditions, ...attention].map((each) => each.reason),
  ];
  // People also come with the name that they saw in Google's console.
  const names = [...resources.map((resource) => resource.name), cluster.status?.gkeCluster, cluster.status?.replacement?.gkeCluster];
  return {
    cluster, pools, worst, attention, drift,
    rank: attention.length ? 0 : cluster.reconciling || cluster.status?.unreadSince ? 1 : drift ? 2 : 3,
    index: index([...new Set(names)].flatMap((name) => (name ? namesOf(name) : [])), phrases, cluster.labels),
  };
}

/** @typedef {ReturnType<typeof summarise>} Row */

/** A large fleet arrives in pages, and each would otherwise summarise all those before it again. @type {WeakMap<Cluster, Row>} */
const knownRows = new WeakMap();
/** @type {NodePool[]} */
const noPools = [];

/** @param {Cluster} cluster @param {NodePool[]} pools */
function rowOf(cluster, pools) {
  const known = knownRows.get(cluster);
  if (known?.pools === pools) return known;
  const row = summarise(cluster, pools);
  knownRows.set(cluster, row);
  return row;
}

const rowsOf = derived((/** @type {Cluster[]} */ clusters, /** @type {typeof inventory.pools} */ pools) =>
  clusters.map((cluster) => rowOf(cluster, pools?.get(cluster.name ?? "") ?? noPools)).sort((a, b) => a.rank - b.rank));

/** @type {{key: string, title: string, tone?: string, has: (row: Row) => unknown}[]} */
const groups = [
  { key: "", title: "Clusters", has: () => true },
  { key: "attention", title: "Need attention", tone: "bad", has: (row) => row.attention.length },
  { key: "changing", title: "Changing", tone: "busy", has: (row) => row.cluster.reconciling },
  { key: "drifted", title: "Drifted", tone: "warn", has: (row) => row.drift },
];

/** @param {Row} row */
function activity({ cluster, worst, pools, attention }) {
  const [oldest, ...more] = attention;
  if (oldest) return [attentionCell(oldest, oldest.pool), more.length > 0 && h("small", {}, `and ${more.length} more`)];
  const replacement = cluster.status?.replacement;
  if (replacement) return `${replacement.rollingBack ? "Rollback" : "Replacement"}: ${words(replacement.phase).toLowerCase()}`;
  const moving = pools.find((pool) => pool.status?.rotation);
  const rotation = moving?.status?.rotation;
  if (rotation) return meter(`${parseName(moving.name).pool}: ${words(rotation.phase ?? "MOVING").toLowerCase()}`, rotation.nodesMoved, rotation.nodesTotal);
  return worst && h("span.clip", { title: worst.message }, worst.message);
}

/** @param {Row} row */
function cells(row) {
  const { name, status = {} } = row.cluster;
  return [
    clusterLink(name),
    [clusterState(row.cluster, row.pools), unreadNote(status)],
    status.version && h("code", {}, status.version),
    inventory.pools && row.pools.length,
    row.cluster.spec && number(status.nodeCount ?? 0),
    row.drift ? h("span", { "data-tone": "warn" }, count(row.drift, "field")) : h("span.muted", {}, "None"),
    labels(row.cluster.labels),
    activity(row),
  ];
}

/** @param {Row[]} shown @param {number} total */
function clusterTable(shown, total) {
  if (shown.length) return table(["Cluster", "State", "Version", "Pools", "Nodes", "Drift", "Labels", "Activity"], shown.map(cells));
  if (total) return empty("No cluster matches", "Change the search, or choose Clusters above.");
  return empty("No clusters yet", ["Declare one with ", h("code", {}, "windlass apply"), ", or start from yours with ", h("code", {}, "windlass import"), "."]);
}

/** @param {Rollout[]} rollouts Those that need a person. */
const rolloutNotices = (rollouts) =>
  h("div.stack", {},
    rollouts.slice(0, mostRollouts).map((rollout) => attentionNotice(rollout.status?.attention ?? {}, ["rollout", rolloutLink(rollout)])),
    rollouts.length > mostRollouts && h("a", { href: "#/rollouts" }, `${count(rollouts.length, "rollout")} need attention`));

function render() {
  if (!inventory.clusters) return undefined;
  const all = rowsOf(inventory.clusters, inventory.pools);
  const found = searched(all);
  const halted = searched(rolloutRows(inventory.rollouts ?? [])).map((row) => row.rollout).filter((rollout) => rollout.status?.attention);
  const chosen = groups.find((group) => group.key === setting("show")) ?? groups[0];
  const { shown, pager } = paged(found.filter(chosen.has), pageSize);
  const nodes = all.reduce((sum, row) => sum + (row.cluster.status?.nodeCount ?? 0), 0);
  const loading = !inventory.whole || !inventory.pools || !inventory.rollouts;
  return [
    h("div.title", { "aria-busy": String(loading) },
      h("div", {}, h("h1", {}, "Fleet"), h("p.muted", {}, `${count(all.length, "cluster")} and ${count(nodes, "node")}`, loading && " so far…")),
      searchBox("Search name, label, state or version")),
    h("div.tiles", {}, groups.map((group) => {
      const size = found.filter(group.has).length + (group.key === "attention" ? halted.length : 0);
      return h("button.card", { "aria-pressed": String(group === chosen), onclick: () => choose("show", group.key) },
        h("span.muted", {}, group.title), h("b", { "data-tone": size > 0 && group.tone }, number(size), loading && "…"));
    })),
    rolloutNotices(halted),
    h("section.card", { "aria-label": "Clusters" }, clusterTable(shown, all.length)),
    pager,
  ];
}

/** @returns {Page} */
export const fleetPage = () => ({ title: "Fleet", loaders: [loadClusters, loadPools, loadRollouts], render });
