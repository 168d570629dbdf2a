// Recent decisions, the servers and the ledger.

import { request, watch } from "./api.js";
import { anchorOf, cells } from "./calls.js";
import { byId, code, count, digest, el, facts, fill, link, moment, pill } from "./dom.js";

const FIRST_CALLS = 25;
const MOST_CALLS = 1600;
const MOST_FINDINGS = 5;

export function startOverview() {
  startCalls();
  watch(() => "servers", 3000, showServers);
  byId("verify").onclick = () => verify(true);
  byId("export").onsubmit = download;
  keepVerifying(true);
}

/** Repeats the verification. It reads the whole ledger, so it may take only 1% of the time. */
async function keepVerifying(isFirst) {
  const began = Date.now();
  if (isFirst || !document.hidden) await verify(isFirst);
  setTimeout(keepVerifying, Math.max(5000, 100 * (Date.now() - began)));
}

function startCalls() {
  const filters = byId("filters");
  let [limit, recent] = [FIRST_CALLS, true];
  const isFiltered = () => Boolean(filters.elements.tool.value || filters.elements.outcome.value);
  const path = () => {
    const { tool, ...chosen } = Object.fromEntries(new FormData(filters));
    const pattern = tool.trim() && `*${tool.trim()}*`;
    return `events?${new URLSearchParams({ ...chosen, tool: pattern, limit, recent: recent && isFiltered() })}`;
  };
  let shown = [];
  const show = (calls = shown) => {
    shown = calls;
    const isFull = calls.length === limit;
    const isPartial = !isFull && recent && isFiltered();
    const none = isFiltered() || filters.elements.server.value
      ? [`No ${isPartial ? "recent " : ""}call matches.`]
      : ["No calls yet. Wrap a server with ", code("mcp-guardian -- COMMAND"), ", or point an agent at this gateway."];
    fill(byId("calls"), calls.length ? el("ol.card.rows", calls.map(row)) : el("p.empty", none));
    byId("more").hidden = !(isPartial || (isFull && limit < MOST_CALLS));
    byId("more").textContent = isFull ? "Show older calls" : "Search the whole history";
  };
  const look = watch(path, 1500, show);
  const change = (settings) => {
    [limit, recent] = settings;
    look().then(() => show());
  };
  filters.oninput = () => change([FIRST_CALLS, true]);
  filters.onsubmit = (event) => event.preventDefault();
  byId("more").onclick = () => change(shown.length === limit ? [limit * 4, recent] : [limit, false]);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input")) return;
    event.preventDefault();
    filters.elements.tool.focus();
  });
}

function row(call) {
  const replay = call.traceId ? link(`/replay/${encodeURIComponent(call.traceId)}#${anchorOf(call)}`, "Replay") : el("span");
  return el("li", cells(call, el("span", call.server)), replay);
}

function showServers(servers) {
  const none = ["No server has run yet. Add one under ", code("mcp.servers"), " in the config."];
  fill(byId("servers"), servers.length ? servers.map(serverCard) : el("p.empty", none));
  const choice = byId("filters").elements.server;
  const known = new Set([...choice.options].map((option) => option.value));
  for (const { id } of servers) if (!known.has(id)) choice.append(Object.assign(el("option", id), { value: id }));
}

function serverCard(server) {
  const changed = server.changedTools.length > 0 && el("span.warn", server.changedTools.join(", "));
  return el(
    "article.card",
    el("div.title", el("h3", server.name), server.halted && pill("bad", "halted"), el("span.end", pill("muted", server.transport ? "gateway" : "wrapper"))),
    facts([
      ["Route", server.transport && code(`/mcp/${server.id}`)],
      ["Sessions", server.transport && String(server.sessions)],
      ["Fingerprint", digest(server.fingerprint) || "not pinned yet"],
      ["Changed", changed],
      ["Policy", code(server.policyVersion) || "none"],
      ["Last call", server.lastCallAt && moment(server.lastCallAt)],
    ]),
  );
}

async function verify(isAwaited) {
  const show = (tone, verdict, ...lines) => fill(byId("integrity"), el("div.title", pill(tone, verdict), el("span.end", moment(new Date().toISOString()))), lines);
  if (isAwaited) show("muted", "Verifying…");
  try {
    const { status, servers } = await (await request("verify")).json();
    const total = (key) => servers.reduce((sum, server) => sum + server[key], 0);
    const problems = servers.flatMap(({ server, problems }) => problems.map((problem) => ({ server, ...problem })));
    const finding = ({ server, file, line, message }) => el("p.bad", code(`${server}/${file}${line ? `:${line}` : ""}`), " ", message);
    const files = (key, what) => total(key) > 0 && el("p.muted", `${count(total(key), "file")} ${what}`);
    if (status === "empty") show("muted", "Nothing recorded yet");
    if (status === "tampered") show("bad", "Tampered", problems.slice(0, MOST_FINDINGS).map(finding), el("p.muted", code("mcp-guardian verify"), " lists every finding."));
    if (status === "intact") {
      const size = el("p.muted", `${count(total("calls"), "call")} in ${count(total("files"), "file")}`);
      show("good", "Intact", size, files("unsignedFiles", "unsigned"), files("crashedFiles", "left by a crash"));
    }
  } catch (error) {
    show("bad", "Not verified", el("p.bad", error.message));
  }
}

async function download(event) {
  event.preventDefault();
  event.submitter.disabled = true;
  try {
    const response = await request(`export?format=${event.target.elements.format.value}`);
    const [, name] = response.headers.get("Content-Disposition").split('"');
    const url = URL.createObjectURL(await response.blob());
    Object.assign(link(url), { download: name }).click();
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
    fill(byId("export-problem"));
  } catch (error) {
    fill(byId("export-problem"), `The export failed: ${error.message}`);
  }
  event.submitter.disabled = false;
}
