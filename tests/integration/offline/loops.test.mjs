// With default settings, a runaway loop on a real server is slowed down.

import assert from "node:assert/strict";
import fs from "node:fs";
import test from "node:test";
import { setTimeout as pause } from "node:timers/promises";

import { Agent } from "./agent.mjs";
import { commands } from "./servers.mjs";

const CLOCK = "date -u +'Still waiting at %Y-%m-%dT%H:%M:%S.%NZ'";

// The first `free` attempts must run, and no more than `atMost` in all. The waits double, so even
// a very slow machine stays within these bounds.
const LOOPS = [
  { name: "calls whose results differ only in a timestamp", cycle: [CLOCK], attempts: 50, free: 20, atMost: 30, gate: "convergence" },
  { name: "two commands in turn", cycle: ["echo a", "echo b"], attempts: 50, free: 40, atMost: 49, gate: "convergence" },
  { name: "three commands in turn", cycle: ["echo a", "echo b", "echo c"], attempts: 1000, free: 60, atMost: 100, gate: "convergence" },
  { name: "retries of a command that fails", cycle: ["false"], attempts: 1000, free: 1, atMost: 100, gate: "constraint" },
];

for (const { name, cycle, attempts, free, atMost, gate } of LOOPS) {
  test(`${name} are slowed, and never walled off`, async (t) => {
    const agent = new Agent(t, { guardianOptions: [] });
    const shell = await agent.start(commands);
    // Each command that reaches the server adds one byte to this file.
    const timesRun = () => fs.statSync(agent.scratch.path("work/runs")).size;
    for (let n = 0; n < attempts; n++) await shell.call("run_command", { command: `echo >> runs; ${cycle[n % cycle.length]}` });

    const refused = agent.calls.filter(({ refusal }) => refusal);
    const ran = timesRun();
    t.diagnostic(`${ran} of ${attempts} attempts reached the server`);
    assert.ok(ran <= atMost, `${ran} attempts reached the server`);
    assert.equal(ran + refused.length, attempts);
    assert.deepEqual(agent.calls.slice(0, free).filter(({ refusal }) => refusal), []);
    for (const { refusal } of refused) assert.deepEqual([refusal.gate, refusal.retry_after_ms > 0], [gate, true]);

    // An agent that is refused, and waits as long as it is told, gets through.
    const { args } = refused.at(-1);
    do await shell.call("run_command", args);
    while (!agent.calls.at(-1).refusal);
    const before = timesRun();
    await pause(agent.calls.at(-1).refusal.retry_after_ms + 10);
    await shell.call("run_command", args);
    assert.equal(timesRun(), before + 1);
  });
}
