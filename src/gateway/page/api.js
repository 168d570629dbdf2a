// The operator API. The token is in localStorage, which belongs to one port; a cookie would be
// sent to every other server on this host.

import { byId, fill, pill } from "./dom.js";

const TOKEN = "mcp-guardian-token";
const problems = new Map();

export const isSignedIn = () => localStorage.getItem(TOKEN) !== null;

/** Throws an error with the server's reason and `status`. */
export async function request(path, { body, key, headers, method = body ? "POST" : "GET" } = {}) {
  const response = await fetch(`/api/v1/mcp/${path}`, {
    method,
    headers: { ...headers, Authorization: `Bearer ${key ?? localStorage.getItem(TOKEN)}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
  });
  if (response.status === 401 && key === undefined) forget();
  if (response.status < 400) return response;
  throw Object.assign(new Error((await response.json()).error), { status: response.status });
}

/** Trades the operator key, or the code of the one-time link, for a token. */
export async function signIn(key) {
  const { token } = await (await request("sign-in", { method: "POST", key })).json();
  localStorage.setItem(TOKEN, token);
}

export const signOut = () => request("sign-in", { method: "DELETE" }).finally(forget);

function forget() {
  localStorage.removeItem(TOKEN);
  location.reload();
}

/**
 * Calls `show` whenever what `path()` gives has changed. Returns a function that polls at once.
 * Only a watch that is `urgent` goes on while the tab is hidden.
 */
export function watch(path, everyMs, show, { urgent = false } = {}) {
  let [tag, timer, latest] = [null, 0, 0];
  async function look() {
    clearTimeout(timer);
    const [turn, began] = [++latest, Date.now()];
    try {
      if (urgent || !document.hidden || tag === null) {
        const response = await request(path(), { headers: tag ? { "If-None-Match": tag } : {} });
        const data = response.status === 304 ? null : await response.json();
        if (turn !== latest) return;
        tag = response.headers.get("ETag");
        if (data) show(data);
        problems.delete(path);
      }
    } catch (error) {
      problems.set(path, error.status ? error.message : "Cannot reach mcp-guardian serve; retrying");
    }
    showConnection();
    // Poll less often if the request is slow.
    if (turn === latest) timer = setTimeout(look, Math.max(everyMs, Math.min(60_000, 5 * (Date.now() - began))));
  }
  document.addEventListener("visibilitychange", () => document.hidden || look());
  look();
  return look;
}

function showConnection() {
  const [problem] = problems.values();
  const text = problem ?? "Live";
  if (byId("connection").textContent !== text) fill(byId("connection"), pill(problem ? "bad" : "good", text));
}
