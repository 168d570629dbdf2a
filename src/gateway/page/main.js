// Signs the operator in, then starts the view that the address names.

import { isSignedIn, signIn, signOut } from "./api.js";
import { startApprovals } from "./approvals.js";
import { byId } from "./dom.js";
import { startOverview } from "./overview.js";
import { startReplay } from "./replay.js";

function start() {
  const [, view, traceId] = location.pathname.split("/");
  byId("sign-in").hidden = true;
  byId("sign-out").hidden = false;
  byId(view === "replay" ? "replay" : "dashboard").hidden = false;
  if (view === "replay") return startReplay(traceId);
  startApprovals();
  startOverview();
}

async function attempt(key, refusal) {
  try {
    await signIn(key);
    return true;
  } catch (error) {
    const isRefused = error.status === 401 || !/^[!-~]+$/.test(key);
    byId("sign-in-problem").textContent = isRefused ? refusal : error.message;
    return false;
  }
}

const linkCode = () => new URLSearchParams(location.hash.slice(1)).get("code");

byId("sign-out").onclick = signOut;
byId("sign-in").onsubmit = async (event) => {
  event.preventDefault();
  if (!(await attempt(byId("key").value.trim(), "That is not the operator key."))) return;
  byId("key").value = "";
  start();
};
// A sign-in link that is pasted into this tab changes only the fragment, which loads no page.
addEventListener("hashchange", () => linkCode() && location.reload());

const code = linkCode();
if (code) {
  history.replaceState(null, "", location.pathname);
  await attempt(code, "That link has been used or has expired. Use the key.");
}
if (isSignedIn()) {
  start();
} else {
  byId("sign-in").hidden = false;
  byId("key").focus();
}
