// The TypeScript clients get the same answers through the guardian as without it.
// In conversations.json a call is a tool, its arguments, and text that its result must hold.

import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";

import { CLIENTS, connect } from "./clients.mjs";
import { GUARDIAN, Scratch, here } from "./scratch.mjs";

const CONVERSATIONS = fs.readFileSync(here("conversations.json"), "utf8");
const LISTS = { tools: "listTools", resources: "listResources", prompts: "listPrompts" };

/** All that the client was told and asked. */
async function converse(kind, scratch, command, script) {
  const seen = { asked: {}, progress: [], results: [] };
  const answers = {
    "elicitation/create": { action: "accept", content: { name: "Teal" } },
    "roots/list": { roots: [{ uri: `file://${scratch.work}` }] },
    "sampling/createMessage": { role: "assistant", model: "none", content: { type: "text", text: "Roses" } },
  };
  const handlers = Object.entries(answers).map(([method, answer]) => [
    method,
    (params) => {
      if (method !== "roots/list") seen.asked[method] = { ...params, _meta: undefined };
      return answer;
    },
  ]);
  const client = await connect(kind, scratch, command, Object.fromEntries(handlers));
  // The clients' own callback misses progress that arrives in one chunk with the result.
  const deliver = client.transport.onmessage;
  client.transport.onmessage = (message, ...rest) => {
    if (message.method === "notifications/progress") seen.progress.push(message.params.progress);
    deliver(message, ...rest);
  };
  seen.server = [client.getServerVersion(), client.getInstructions()];
  for (const [name, args, part] of script.calls) {
    const result = await client.call(name, args, { onprogress() {} });
    assert.ok(JSON.stringify(result).includes(part), `${name}: ${JSON.stringify(result)}`);
    seen.results.push(result);
  }
  for (const list of script.lists) {
    seen[list] = (await client[LISTS[list]]())[list];
  }
  if (script.resource) seen.resource = await client.readResource({ uri: script.resource });
  if (script.prompt) seen.prompt = await client.getPrompt(script.prompt);
  await client.close();
  return seen;
}

for (const kind of CLIENTS) {
  for (const server of Object.keys(JSON.parse(CONVERSATIONS))) {
    test(`the ${kind} client and the ${server} server`, async (t) => {
      const scratch = new Scratch(t);
      const era = kind === "2.x auto" ? "modern" : "legacy";
      const script = JSON.parse(CONVERSATIONS.replaceAll("$WORK", scratch.work).replace("$ERA", era))[server];
      const command = [process.execPath, here(script.command[0]), ...script.command.slice(1)];

      const direct = await converse(kind, scratch, command, script);
      assert.deepEqual(direct.progress, script.progress ?? []);
      assert.deepEqual(await converse(kind, scratch, [GUARDIAN, "--", ...command], script), direct);

      const finished = scratch.calls().map((call) => [call.toolName, call.outcome]);
      const outcome = (index) => (direct.results[index].isError ? "error" : "success");
      const expected = script.calls.map(([name], index) => [name, outcome(index)]);
      if (script.resource) expected.push(["resources/read", "success"]);
      if (script.prompt) expected.push(["prompts/get", "success"]);
      assert.deepEqual(finished, expected);
      assert.equal(scratch.run("verify").status, 0);
    });
  }
}
