// A scripted agent on the official client. It notes all that a model would read, so that a session
// played through the guardian can be compared with the same session played directly.

import assert from "node:assert/strict";
import fs from "node:fs";

import { connect, decision } from "../clients.mjs";
import { GUARDIAN, Scratch } from "../scratch.mjs";

export const textOf = (result) => result.content.map((part) => part.text ?? `[${part.type}]`).join("\n");

export class Agent {
  /** Each call, as `{ server, tool, args, shouldFail, failed, refusal, text }`. */
  calls = [];
  /** Each tool list that was read, as `{ server, tools, mayBeHeld }`. */
  listings = [];
  /** The text of each question that the user was asked. The user approves them all. */
  approvals = [];

  #guardianOptions;
  #canAsk;

  /**
   * With `guardianOptions`, such as `[]` or `["--policy", "filesystem"]`, every server is wrapped.
   * Unless the client `canAsk`, the operator approves on the command line and the agent retries.
   */
  constructor(t, { guardianOptions, canAsk = true } = {}) {
    this.scratch = new Scratch(t);
    this.scratch.env.HOME = this.scratch.path("user");
    fs.mkdirSync(this.scratch.env.HOME);
    this.#guardianOptions = guardianOptions;
    this.#canAsk = canAsk;
  }

  /**
   * Starts a server of servers.mjs in the folder `project`, and reads its tools.
   * `changed` says that they differ from the last start, so that the guardian may hold them.
   */
  async start({ id, command, env }, { project = "work", changed = false } = {}) {
    const { scratch } = this;
    const guardian = this.#guardianOptions ? [GUARDIAN, "--server-id", id, ...this.#guardianOptions, "--"] : [];
    const place = { work: scratch.path(project), env: { ...scratch.env, ...env }, defer: (end) => scratch.defer(end) };
    const approve = ({ message }) => {
      this.approvals.push(message);
      return { action: "accept", content: { approve: true } };
    };
    const client = await connect("1.x", place, [...guardian, ...command], this.#canAsk ? { "elicitation/create": approve } : {});
    const list = async (mayBeHeld) => {
      const { tools } = await client.listTools();
      this.listings.push({ server: id, tools, mayBeHeld });
      return tools;
    };
    await list(changed);
    return {
      /** Makes a call that should succeed, and returns its text. */
      call: (tool, args = {}) => this.#call(client, { server: id, tool, args, shouldFail: false }),
      /** Makes a call that the server itself should fail, and returns its text. */
      fail: (tool, args = {}) => this.#call(client, { server: id, tool, args, shouldFail: true }),
      listTools: () => list(false),
      stop: () => client.close(),
    };
  }

  async #call(client, call) {
    const send = () => client.call(call.tool, call.args).catch((error) => {
      // A JSON-RPC error reaches the model as a failed call.
      return { isError: true, content: [{ type: "text", text: error.message }] };
    });
    let result = await send();
    if (!this.#canAsk && decision(result)?.action === "confirm") {
      this.approvals.push(textOf(result));
      const approval = this.scratch.run("approve", decision(result).approval_id);
      assert.equal(approval.status, 0, approval.stderr);
      result = await send();
    }
    const text = textOf(result);
    this.calls.push({ ...call, failed: result.isError ?? false, refusal: decision(result), text });
    return text;
  }
}
