// A scripted model behind mocks of OpenAI's Responses API and Anthropic's Messages API.
//
// `script(results)` gets the tool results that the model has read so far, as text. It returns the
// next call, as `{ server, tool, args }`, or nothing to end the turn.

import { serve } from "./loopback.mjs";

const eventStream = (events) => ({
  type: "text/event-stream",
  body: events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""),
});

const asText = (content) => (typeof content === "string" ? content : content.map(({ text }) => text).join("\n"));

/** Returns `{ origin, tools, results }`. The last two follow the client's latest request. */
export async function serveOpenAi(scratch, script) {
  const model = { tools: [], results: [] };
  model.origin = await serve(scratch, async (path, body) => {
    if (path !== "/v1/responses") return undefined;
    const { input, tools, stream } = JSON.parse(body);
    model.tools = tools;
    model.results = input.filter(({ type }) => type === "function_call_output").map(({ output }) => asText(output));
    const call = await script(model.results);
    const id = `step_${model.results.length}`;
    const item = call
      ? { type: "function_call", id, call_id: id, name: call.tool, namespace: call.server && `mcp__${call.server}`, arguments: JSON.stringify(call.args) }
      : { type: "message", id, role: "assistant", status: "completed", content: [{ type: "output_text", text: "Done.", annotations: [] }] };
    const response = { id, object: "response", status: "completed", output: [item] };
    if (!stream) return { type: "application/json", body: JSON.stringify(response) };
    return eventStream([{ type: "response.created", response: { id } }, { type: "response.output_item.done", item }, { type: "response.completed", response }]);
  });
  return model;
}

/** Returns `{ origin, results }`. The results follow the client's latest request. */
export async function serveAnthropic(scratch, script) {
  const model = { results: [] };
  model.origin = await serve(scratch, async (path, body) => {
    if (path !== "/v1/messages") return undefined;
    const request = JSON.parse(body);
    const blocks = request.messages.flatMap(({ content }) => content);
    model.results = blocks.filter(({ type }) => type === "tool_result").map(({ content }) => asText(content));
    const call = await script(model.results);
    const id = `step_${model.results.length}`;
    const [block, delta] = call
      ? [{ type: "tool_use", id, name: `mcp__${call.server}__${call.tool}`, input: {} }, { type: "input_json_delta", partial_json: JSON.stringify(call.args) }]
      : [{ type: "text", text: "" }, { type: "text_delta", text: "Done." }];
    const usage = { input_tokens: 1, output_tokens: 1 };
    return eventStream([
      { type: "message_start", message: { id, type: "message", role: "assistant", model: request.model, content: [], usage } },
      { type: "content_block_start", index: 0, content_block: block },
      { type: "content_block_delta", index: 0, delta },
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage },
      { type: "message_stop" },
    ]);
  });
  return model;
}
