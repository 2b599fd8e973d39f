// What the TypeScript SDK's example does not show. TestSDKs runs it.
import assert from "node:assert/strict";
import { connect, result, wait } from "windlass-sdk";

const client = connect(process.env.SERVER, process.env.TOKEN);
const route = "/v1/projects/{project}/locations/{location}/clusters/{cluster}";
const path = { project: "typescript", location: "us-central1-a", cluster: "failing" };

await assert.rejects(result(client.GET(route, { params: { path } })), { name: "WindlassError", code: 5, reason: "NOT_FOUND" });

const body = { spec: { initialClusterVersion: "1.999" }, nodePools: { web: { nodeCount: 1 } } };
const operation = await result(client.PATCH(route, { params: { path, query: { allowMissing: true } }, body }));
await assert.rejects(wait(client, operation, AbortSignal.abort()), { name: "AbortError" });
await assert.rejects(wait(client, operation, AbortSignal.timeout(180_000)), { name: "WindlassError", message: /1\.999/ });

// Making a client opens no connection.
assert.throws(() => connect("http://elsewhere.invalid", "token"), /unencrypted/);
assert.throws(() => connect(process.env.SERVER, "to\nken"), /one word/);
