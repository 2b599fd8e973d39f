// Creates a cluster, rotates its pool, and waits for each. Try it against `windlass dev`.
import { connect, result, wait } from "windlass-sdk";

const client = connect(process.env.WINDLASS_SERVER ?? "http://127.0.0.1:8080", process.env.WINDLASS_TOKEN);
const parent = { project: "demo", location: "us-central1-a" };
const params = { path: { ...parent, cluster: "from-typescript", nodePool: "web" } };

async function showPool(what: string) {
  const pool = await result(client.GET("/v1/projects/{project}/locations/{location}/clusters/{cluster}/nodePools/{nodePool}", { params }));
  console.log(what, pool.status?.gkeNodePool);
}

const creation = client.POST("/v1/projects/{project}/locations/{location}/clusters", {
  params: { path: parent, query: { clusterId: params.path.cluster } },
  body: { nodePools: { web: { nodeCount: 2, spec: { config: { machineType: "e2-standard-4" } } } } },
});
await wait(client, await result(creation));
await showPool("created");

const rotation = client.POST("/v1/projects/{project}/locations/{location}/clusters/{cluster}/nodePools/{nodePool}:rotate", { params, body: {} });
await wait(client, await result(rotation), AbortSignal.timeout(3_600_000));
await showPool("rotated");
