// Real servers, each as `{ id, command, env }`, with their update checks switched off.

import fs from "node:fs";
import path from "node:path";

import { PYTHON, here, npmProgram } from "../scratch.mjs";

const FASTMCP = { FASTMCP_CHECK_FOR_UPDATES: "off", FASTMCP_SHOW_SERVER_BANNER: "false" };
const QUIET_CHROMIUM = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
const PLAYWRIGHT_PACKAGES = { "0.0.70": "playwright-mcp-old", "0.0.88": "@playwright/mcp" };

export const commands = { id: "shell", command: npmProgram("mcp-server-commands") };
export const everything = { id: "everything", command: npmProgram("mcp-server-everything") };
export const files = { id: "files", command: [...npmProgram("mcp-server-filesystem"), "."] };
export const git = { id: "git", command: [PYTHON, "-m", "mcp_server_git"] };
export const time = { id: "time", command: [PYTHON, "-m", "mcp_server_time", "--local-timezone", "UTC"] };

/** The fetch server needs this option to read pages on loopback. */
export const web = { id: "web", command: [PYTHON, "-m", "mcp_server_fetch", "--allow-private-ips"] };

export const thinking = {
  id: "thinking",
  command: npmProgram("mcp-server-sequential-thinking"),
  env: { DISABLE_THOUGHT_LOGGING: "true" },
};

export const memory = (scratch) => ({
  id: "memory",
  command: npmProgram("mcp-server-memory"),
  env: { MEMORY_FILE_PATH: scratch.path("memory.jsonl") },
});

/** DBHub, which reads `dbhub.toml` in the project's folder. */
export const database = { id: "db", command: [...npmProgram("dbhub"), "--config", "dbhub.toml"] };

export function browser(scratch, version = "0.0.88") {
  const onPath = process.env.PATH.split(path.delimiter).map((folder) => path.join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find(fs.existsSync);
  // Chromium's sandbox does not start for root, which every user is in the tests' namespace.
  const launchOptions = { executablePath, headless: true, chromiumSandbox: false, args: QUIET_CHROMIUM };
  const config = scratch.write("playwright.json", { browser: { browserName: "chromium", isolated: true, launchOptions } });
  const program = here("node_modules", PLAYWRIGHT_PACKAGES[version], "cli.js");
  return { id: "browser", command: [process.execPath, program, "--config", config] };
}

// The next two servers build lists from Python sets, whose order changes with the hash seed.
// Python picks a new seed at each start; the tests name it, so that the order is sure to differ.

export const jira = (origin, hashSeed) => ({
  id: "jira",
  command: [here("offline/atlassian/.venv/bin/mcp-atlassian")],
  env: { ...FASTMCP, PYTHONHASHSEED: String(hashSeed), JIRA_URL: origin, JIRA_PERSONAL_TOKEN: "unused", TOOLSETS: "all" },
});

export const shipping = (hashSeed) => ({
  id: "shipping",
  command: [here("offline/fastmcp2/.venv/bin/python"), here("offline/fastmcp2/shipping.py")],
  env: { ...FASTMCP, PYTHONHASHSEED: String(hashSeed) },
});
