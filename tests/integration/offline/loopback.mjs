// What the tests in this folder share: a check that they are offline, and a web server for mocks.

import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import os from "node:os";
import { text } from "node:stream/consumers";

assert.ok(
  Object.values(os.networkInterfaces()).flat().every(({ internal }) => internal),
  "This test could reach the network. Start it as `offline/isolate node --test FILE`.",
);

/**
 * Serves HTTP on a free port until the test ends, and returns the origin.
 * `answer(path, body)` returns `{ status, type, body }`, or nothing for a 404.
 */
export async function serve(scratch, answer) {
  const server = http.createServer(async (request, response) => {
    const reply = await answer(request.url.split("?")[0], await text(request));
    const { status = 200, type = "text/plain", body = "" } = reply ?? { status: 404 };
    response.writeHead(status, { "content-type": type }).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  scratch.defer(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
