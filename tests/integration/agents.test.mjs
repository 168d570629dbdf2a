// Scripted agents on the real filesystem server: ordinary work passes, and a loop is stopped.

import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";

import { CLIENTS, connect, decision } from "./clients.mjs";
import { GUARDIAN, Scratch, npmProgram } from "./scratch.mjs";

function guardedFiles(kind, scratch, ...options) {
  return connect(kind, scratch, [GUARDIAN, ...options, "--", ...npmProgram("mcp-server-filesystem"), scratch.work]);
}

/** Twenty steps of work on one module: tool, arguments, and whether the server will fail it. */
function* workOnModule(work, n) {
  const [folder, notes] = [`${work}/module${n}`, `${work}/NOTES.md`];
  const [file, draft] = [`${folder}/main.js`, `${folder}/draft.js`];
  const edit = (path, oldText, newText) => ({ path, edits: [{ oldText, newText }] });
  yield ["list_directory", { path: work }];
  yield ["read_text_file", { path: notes }];
  yield ["read_text_file", { path: file }, true];
  yield ["write_file", { path: draft, content: "v0" }, true];
  yield ["create_directory", { path: folder }];
  yield ["write_file", { path: draft, content: "v0" }];
  yield ["move_file", { source: draft, destination: file }];
  yield ["edit_file", edit(file, "misremembered", "v1"), true];
  for (let version = 0; version < 5; version++) {
    yield ["read_text_file", { path: file }];
    yield ["edit_file", edit(file, `v${version}`, `v${version + 1}`)];
  }
  yield ["read_text_file", { path: file }];
  yield ["search_files", { path: work, pattern: "**/*.js" }];
}

test("200 steps of ordinary work meet no gate", async (t) => {
  const scratch = new Scratch(t);
  scratch.write("work/NOTES.md", "Never changes, and is read again and again.");
  const client = await guardedFiles("1.x", scratch);
  await client.listTools();
  for (let n = 0; n < 10; n++) {
    for (const [tool, args, fails = false] of workOnModule(scratch.work, n)) {
      const result = await client.call(tool, args);
      assert.equal(decision(result), undefined, `${tool} in module ${n}: ${result.content[0].text}`);
      assert.equal(result.isError ?? false, fails, result.content[0].text);
    }
    assert.equal(fs.readFileSync(scratch.path(`work/module${n}/main.js`), "utf8"), "v5");
  }
  await client.close();
  assert.equal(scratch.calls().length, 200);
});

test("an agent that loops is slowed, and goes on after it makes progress", async (t) => {
  const scratch = new Scratch(t);
  const path = scratch.write("work/a.txt", "same");
  const client = await guardedFiles("1.x", scratch);
  const gates = async (times, tool, argsOf) => {
    const met = [];
    for (let n = 0; n < times; n++) met.push(decision(await client.call(tool, argsOf(n)))?.gate ?? "none");
    return met.join(" ");
  };
  assert.equal(await gates(22, "read_text_file", () => ({ path })), `${"none ".repeat(20)}convergence convergence`);
  assert.equal(await gates(3, "read_text_file", () => ({ path: `${path}.absent` })), "none constraint constraint");
  const blindWrite = (n) => ({ path: scratch.path("work/absent/b.txt"), content: `try ${n}` });
  assert.equal(await gates(4, "write_file", blindWrite), "none none none none");
  assert.equal(await gates(1, "write_file", () => ({ path, content: "new" })), "none");
  assert.equal(await gates(1, "read_text_file", () => ({ path })), "none");
});

for (const kind of CLIENTS) {
  test(`the ${kind} client passes on the refusal of a tool that has an outputSchema`, async (t) => {
    const scratch = new Scratch(t);
    const path = scratch.write("work/a.txt", "text");
    const client = await guardedFiles(kind, scratch, "--max-calls", "1", "--meta-tools");
    assert.ok((await client.listTools()).tools.find(({ name }) => name === "read_text_file").outputSchema);

    const invalid = await client.call("read_text_file", { path: 7 });
    assert.equal(decision(invalid).gate, "schema");
    assert.match(invalid.content[0].text, /\/path/);
    assert.equal((await client.call("read_text_file", { path })).structuredContent.content, "text");
    const spent = await client.call("read_text_file", { path });
    assert.deepEqual([spent.isError, decision(spent).gate, spent.structuredContent], [true, "budget", undefined]);
    assert.equal((await client.call("governance_status")).isError ?? false, false);
  });
}
