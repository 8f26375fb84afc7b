import { once } from "node:events";
import { createServer } from "node:http";
import { until } from "./fleet.js";

/**
 * Stands in for the gateway's watch, for fleets too large or too broken to set up. It is a server of its own, because
 * Playwright can only answer a request all at once.
 * @param {import("node:test").TestContext} t
 * @param {import("playwright-core").Page} page
 */
export async function fakeWatch(t, page) {
  /** @type {import("node:http").ServerResponse[]} */
  const unclaimed = [];
  const server = createServer((_, response) => {
    response.writeHead(200, { "Content-Type": "text/event-stream" }).flushHeaders();
    const heartbeat = setInterval(() => response.write(":\n\n"), 5000);
    response.on("close", () => clearInterval(heartbeat));
    unclaimed.push(response);
  });
  // A failing hook skips the later ones, and the server must not keep the run alive then.
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  t.after(() => server.close().closeAllConnections());
  await page.route("**/v1/watch/**", (route) => route.continue({ url: `http://127.0.0.1:${server.address().port}/` }));

  /** The next stream that the page opens. */
  return async function nextStream() {
    const response = await until("the page to watch", async () => unclaimed.shift());
    return {
      /** @param {object[]} events */
      send: (events) => response.write(events.map((it) => `data: ${JSON.stringify(it)}\n\n`).join("")),
      /** @param {object} problem */
      fail: (problem) => response.end(`event: error\ndata: ${JSON.stringify(problem)}\n\n`),
      cut: () => response.destroy(),
      closed: once(response, "close"),
    };
  };
}

export const POD_COLUMNS = {
  type: "columns",
  columns: ["Name", "Status", "Restarts"].map((name) => ({ name, type: "string", priority: 0 })),
};

/** @type {(type: string, cluster: string, name: string, restarts?: number) => object} */
export const podEvent = (type, cluster, name, restarts = 0) => ({
  type,
  item: {
    cluster,
    namespace: "shop",
    name,
    managed: false,
    cells: [name, "Running", restarts ? `${restarts} (5m ago)` : "0"],
  },
  createdAt: "2026-01-01T00:00:00Z",
});

/** @type {(type: string, name: string, failure?: {reason: string, message: string}) => object} */
export const clusterEvent = (type, name, failure) => ({ type, cluster: { name, ok: type === "synced", ...failure } });
