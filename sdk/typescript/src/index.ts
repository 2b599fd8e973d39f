import createClient, { type Client } from "openapi-fetch";
import type { components, paths } from "./schema.js";

export type { paths };
export type Schemas = components["schemas"];
export type Cluster = Schemas["windlass.v1.Cluster"];
export type NodePool = Schemas["windlass.v1.NodePool"];
export type Operation = Pick<Schemas["google.longrunning.Operation"], "name" | "done" | "metadata" | "error" | "response">;
export type Status = Schemas["google.rpc.Status"];
export type Windlass = Client<paths>;

/** A refused call or a failed operation. */
export class WindlassError extends Error {
  override readonly name = "WindlassError";
  /** The gRPC status code. */
  readonly code: number;
  /** A stable name such as STALE_ETAG, or "". */
  readonly reason: string;

  constructor(readonly status: Status) {
    super(status.message);
    this.code = status.code ?? 2;
    this.reason = String(status.details?.find((detail) => detail.reason)?.reason ?? "");
  }
}

/** Returns a client of the server at a URL. A token goes over http:// only to loopback, unless allowed. */
export function connect(url: string, token = "", { allowPlaintext = false } = {}): Windlass {
  const { protocol, hostname } = new URL(url);
  token = token.trim();
  // fetch would refuse it too, but would quote it.
  if (!/^[!-~]*$/.test(token)) throw new Error("token must be one word of plain ASCII");
  if (token && protocol !== "https:" && !allowPlaintext && !/^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname)) {
    throw new Error("the token would travel unencrypted: use https://, or allowPlaintext");
  }
  return createClient<paths>({ baseUrl: url, headers: token ? { Authorization: `Bearer ${token}` } : {} });
}

/** Returns a call's answer, or throws its refusal. */
export async function result<T>(call: Promise<{ data?: T; error?: Status; response: Response }>): Promise<T> {
  const { data, error, response } = await call;
  if (response.ok) return data as T;
  // A proxy's answer is no Status.
  const code = [502, 503, 504].includes(response.status) ? unavailable : 2;
  throw new WindlassError(error?.message ? error : { code, message: `HTTP ${response.status}` });
}

const unavailable = 14;
// Short enough for the proxies in between.
const pollTimeout = "25s";

/**
 * Returns the operation once it has succeeded, and throws if it failed. It outlasts a restart of the
 * server. The signal ends the wait, and not the work.
 */
export async function wait(client: Windlass, operation: Operation, signal?: AbortSignal): Promise<Operation> {
  const [, project, , location, , id] = (operation.name ?? "").split("/");
  while (!operation.done) {
    try {
      operation = await result(
        client.POST("/v1/projects/{project}/locations/{location}/operations/{operation}:wait", {
          params: { path: { project, location, operation: id } },
          body: { timeout: pollTimeout },
          signal,
        }),
      );
    } catch (error) {
      // fetch reports a broken connection as a TypeError.
      if (!(error instanceof TypeError || (error instanceof WindlassError && error.code === unavailable))) throw error;
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }
  if (operation.error) throw new WindlassError(operation.error);
  return operation;
}
