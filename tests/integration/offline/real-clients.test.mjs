// Real agents under a scripted model, with real servers behind the guardian.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import fs from "node:fs";
import test from "node:test";
import { promisify } from "node:util";

import { GUARDIAN, PYTHON, Scratch, here, npmProgram } from "../scratch.mjs";
import { serveAnthropic, serveOpenAi } from "./model.mjs";
import { commands, files } from "./servers.mjs";

/** What the coding agents call their one server. */
const SERVER = "tools";

const wrapped = ({ id, command }, ...options) => [GUARDIAN, "--server-id", id, ...options, "--", ...command];
const runCommand = (command) => ({ server: SERVER, tool: "run_command", args: { command } });

/** Runs a client to its end. Its environment is new, so that it finds none of the user's settings or keys. */
async function runClient(scratch, [program, ...args], variables) {
  const env = { PATH: process.env.PATH, HOME: scratch.path("user"), MCP_GUARDIAN_HOME: scratch.home, ...variables };
  fs.mkdirSync(env.HOME, { recursive: true });
  const running = promisify(execFile)(program, args, { cwd: scratch.work, env, timeout: 180_000 });
  running.child.stdin.end();
  assert.match((await running).stdout, /Done\./);
}

test("the OpenAI Agents SDK sees the same tools and results on two wrapped servers", async (t) => {
  const calls = [{ tool: "run_command", args: { command: "echo hello > a.txt; echo written" } }, { tool: "read_text_file", args: { path: "a.txt" } }];
  const play = async (commandOf) => {
    const scratch = new Scratch(t);
    const model = await serveOpenAi(scratch, (results) => calls[results.length]);
    const servers = [commands, files].map((server) => JSON.stringify(commandOf(server)));
    await runClient(scratch, [PYTHON, here("offline/openai_agent.py"), ...servers], {
      OPENAI_BASE_URL: `${model.origin}/v1`,
      OPENAI_API_KEY: "unused",
      OPENAI_AGENTS_DISABLE_TRACING: "1",
    });
    return { tools: model.tools, results: model.results, receipts: scratch.calls().length };
  };
  const direct = await play(({ command }) => command);
  assert.match(direct.results.join(), /written.*hello/s);
  t.diagnostic(`${direct.tools.length} tools`);
  assert.deepEqual(await play(wrapped), { ...direct, receipts: calls.length });
});

/** Runs `codex exec` with one server, whose tools Codex itself does not ask about. */
async function runCodex(scratch, model, [program, ...args]) {
  scratch.write("user/.codex/config.toml", `
model = "scripted"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = { apps = false, plugins = false, daemon_auto_start = false, daemon_updates = false }

[model_providers.mock]
name = "mock"
base_url = "${model.origin}/v1"
wire_api = "responses"

[mcp_servers.${SERVER}]
command = ${JSON.stringify(program)}
args = ${JSON.stringify(args)}
env_vars = ["MCP_GUARDIAN_HOME"]
required = true
default_tools_approval_mode = "approve"
`);
  await runClient(scratch, [...npmProgram("codex"), "exec", "--skip-git-repo-check", "Do the task."]);
}

/** Runs `claude -p` with one server, whose tools Claude Code itself does not ask about. */
async function runClaude(scratch, model, [command, ...args]) {
  const config = scratch.write("mcp.json", { mcpServers: { [SERVER]: { command, args } } });
  // The package's install script, which would link `claude`, is not run. This file starts the same program.
  const claude = [process.execPath, here("node_modules/@anthropic-ai/claude-code/cli-wrapper.cjs")];
  await runClient(scratch, [...claude, "-p", "Do the task.", "--mcp-config", config, "--allowedTools", `mcp__${SERVER}`], {
    ANTHROPIC_BASE_URL: model.origin,
    ANTHROPIC_AUTH_TOKEN: "unused",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    DISABLE_AUTOUPDATER: "1",
    DISABLE_TELEMETRY: "1",
  });
}

const CODING_AGENTS = { Codex: [serveOpenAi, runCodex], "Claude Code": [serveAnthropic, runClaude] };

// The guardian asks in one way up to 2025-11-25, and in another in 2026-07-28.
const SUMS = {
  "an older server": [commands.command, runCommand("echo $((1200 + 34))")],
  "a 2026-07-28 server": [[process.execPath, here("modern-server.mjs")], { server: SERVER, tool: "add", args: { a: 1200, b: 34 } }],
};

for (const [name, [serveModel, runAgent]] of Object.entries(CODING_AGENTS)) {
  test(`in ${name}, the model reads the reason and the remedy of a refusal`, async (t) => {
    const scratch = new Scratch(t);
    const policy = scratch.write("policy.yml", `version: 1
servers:
  ${SERVER}:
    tools:
      run_command: {action: allow, commands: ["echo *"]}
`);
    const calls = [runCommand("echo hello"), runCommand("touch a.txt"), runCommand(undefined)];
    const model = await serveModel(scratch, (results) => calls[results.length]);
    await runAgent(scratch, model, wrapped({ ...commands, id: SERVER }, "--policy", policy));

    const [allowed, forbidden, malformed] = model.results;
    assert.match(allowed, /hello/);
    assert.match(forbidden, /`touch a.txt` is not allowed\. Use only `echo \*`/);
    assert.match(malformed, /expected the required .*command.*Correct them and call again/);
    assert.ok(!fs.existsSync(scratch.path("work/a.txt")));
  });

  // Without a user, both agents decline the guardian's question by themselves.
  for (const [kind, [command, call]] of Object.entries(SUMS)) {
    test(`when ${name} runs unattended, a call to ${kind} under a confirm rule waits for the operator`, async (t) => {
      const scratch = new Scratch(t);
      const policy = scratch.write("policy.yml", "version: 1\ndefault_action: confirm\n");
      let approval;
      const model = await serveModel(scratch, (results) => {
        // The operator approves the id that the model was given, and the model tries again.
        const id = results[0]?.match(/mcp-guardian approve (apr_\w+)/)?.[1];
        if (id) approval ??= scratch.run("approve", id);
        return results.length < 2 ? call : undefined;
      });
      await runAgent(scratch, model, wrapped({ id: SERVER, command }, "--policy", policy));

      const [held, retried] = model.results;
      assert.equal(approval?.status, 0, `no approval waited for the operator: ${held}`);
      assert.doesNotMatch(held, /user has declined/);
      assert.match(retried, /1234/);
      assert.equal(scratch.calls("--outcome", "success").length, 1);
      const { approvals } = JSON.parse(scratch.run("export").stdout);
      assert.deepEqual(approvals.filter(({ status }) => status === "denied"), []);
      assert.deepEqual(approvals.filter(({ status }) => status === "approved").map(({ route }) => route), ["operator"]);
    });
  }
}
