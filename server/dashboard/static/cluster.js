// The page of one cluster.
import { ApiError, get, list, parseName } from "./api.js";
import { h } from "./dom.js";
import { clientCard, loadClient, otherCloud } from "./multicloud.js";
import { isWait, rotationCard } from "./rotation.js";
import { servicesOf, share, shareNote } from "./traffic.js";
import { age, card, condition, count, empty, labels, number, overallState, state, table, words } from "./widgets.js";

const eventsShown = 50;

/** The resource's spec, whichever cloud's it is. @param {any} resource */
const specOf = (resource) => resource.spec ?? resource.awsSpec ?? resource.azureSpec ?? {};

/** @param {NodePool} pool */
function poolCells(pool) {
  const { status = {} } = pool;
  const { config = {} } = specOf(pool);
  return [
    [h("strong", {}, parseName(pool.name).pool), h("small", {}, status.gkeNodePool)],
    state(status.state), config.machineType ?? config.instanceType ?? config.vmSize ?? h("span.muted", {}, "Not set"),
    pool.spec && number(status.nodeCount ?? 0), h("code", {}, status.version),
  ];
}

/** @param {Cluster} cluster @param {NodePool[]} pools */
function heading(cluster, pools) {
  const { project, location, id } = parseName(cluster.name);
  const { status = {} } = cluster;
  const facts = {
    Cloud: otherCloud(cluster), Version: status.version, Nodes: cluster.spec && number(status.nodeCount ?? 0),
    "Drift policy": cluster.observeOnly ? "Observe only" : words(cluster.driftPolicy ?? "MEND"),
    Deletion: cluster.deletionProtection === false ? "Allowed" : "Protected",
  };
  return h("div.title", {},
    h("div", {}, h("div.inline", {}, h("h1", {}, id), state(overallState(cluster, pools))), h("p.muted", {}, `${project} · ${location} `, labels(cluster.labels))),
    h("dl", {}, Object.entries(facts).map(([term, value]) => value && h("div", {}, h("dt", {}, term), h("dd", {}, value)))));
}

/** @param {Cluster} cluster @param {NodePool[]} pools */
function conditions(cluster, pools) {
  const ofPools = pools.flatMap(({ name, status }) =>
    status?.conditions?.filter((c) => !(status.rotation && isWait(c))).map((c) => condition(c, parseName(name).pool)));
  return h("div.stack", {}, cluster.status?.conditions?.map((c) => condition(c)), ofPools);
}

/** @param {(Cluster | NodePool)[]} resources */
function drift(resources) {
  const rows = resources.flatMap(({ name, status }) =>
    (status?.drift ?? []).map((d) => [parseName(name).pool ?? "Cluster", ...[d.field, d.wanted, d.found].map((text) => h("code.wrap", {}, text))]));
  return rows.length > 0 && card("Drift", "Managed fields that someone else changed", table(["Where", "Field", "Declared", "Found"], rows));
}

/** @param {Backend} b */
const backendCells = (b) => [
  [b.backendService?.split("/").at(-1), h("small", {}, `${b.service}:${b.port}`)],
  [b.zone, h("small.clip", { title: b.neg }, b.neg)],
  b.attached ? `${Math.round((b.capacity ?? 0) * 100)}%` : h("span", { "data-tone": "warn" }, "Detached"),
  `${b.healthyEndpoints ?? 0} of ${b.endpoints ?? 0}`,
];

/** @param {HistoryEvent} event */
const eventItem = (event) =>
  h("li", {}, h("time.muted", { datetime: event.time, title: event.time }, `${age(event.time)} ago`),
    h("div", {}, event.message, h("small", {}, [event.reason, parseName(event.resource).pool, event.cloudOperation].filter(Boolean).join(" · "))));

/** @param {string} name @returns {Page} */
export function clusterPage(name) {
  /** @type {{cluster: Cluster, pools: NodePool[], events: HistoryEvent[], client?: Schemas["windlass.v1.AzureClient"]} | "absent" | undefined} */
  let seen;
  /** The project's clusters, among which are those that share a backend service. @type {Cluster[] | undefined} */
  let neighbours;

  /** @param {AbortSignal} signal */
  async function load(signal) {
    try {
      const [cluster, pools, history] = await Promise.all([
        get(name, signal, { view: "BASIC" }), list(name, "nodePools", signal), get(`${name}/events`, signal, { pageSize: String(eventsShown) }),
      ]);
      seen = { cluster, pools, events: history.events ?? [], client: await loadClient(cluster, signal) };
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
      seen = "absent";
    }
  }

  /** @param {AbortSignal} signal */
  async function loadNeighbours(signal) {
    if (typeof seen !== "object" || !seen.cluster.status?.backends) return;
    neighbours = await list(`projects/${parseName(name).project}/locations/-`, "clusters", signal);
  }

  function render() {
    if (!seen) return empty("Reading the cluster…", "");
    if (seen === "absent") return empty("No such cluster", `Windlass does not manage ${name}.`);
    const { cluster, pools, events, client } = seen;
    const backends = cluster.status?.backends;
    const services = servicesOf(neighbours ?? []).filter((service) => service.members.some((member) => member.cluster === name));
    return [
      heading(cluster, pools), conditions(cluster, pools), h("div.stack", {}, pools.map(rotationCard), drift([cluster, ...pools])),
      h("div.columns", {},
        h("div.stack", {},
          card("Node pools", count(pools.length, "pool"),
            pools.length ? table(["Pool", "State", "Declared machine", "Nodes", "Version"], pools.map(poolCells)) : empty("No pools", "")),
          client && clientCard(client),
          backends && card("Traffic", shareNote, services.map(share), table(["Backend service", "NEG", "Capacity", "Healthy"], backends.map(backendCells)))),
        card("Events", events.length < eventsShown ? "Newest first" : `The latest ${eventsShown}`,
          events.length ? h("ol.events", { tabindex: 0 }, events.map(eventItem)) : empty("No events", ""))),
    ];
  }

  return { title: parseName(name).id, loaders: [load, loadNeighbours], render };
}
