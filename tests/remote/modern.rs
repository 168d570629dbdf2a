//! Streamable HTTP of 2026-07-28.

use super::*;
use crate::common::assert_contains;

fn begin(fixture: &mut Fixture, method: &str, mut params: Value) -> Asked {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    fixture.client.begin(method, params);
    fixture.server.expect(method)
}

fn page(tools: Value) -> Value {
    json!({"resultType": "complete", "ttlMs": 0, "cacheScope": "private", "tools": tools})
}

fn tool(name: &str, properties: Value) -> Value {
    json!({"name": name, "inputSchema": {"type": "object", "properties": properties}})
}

fn mirrored(kind: &str, header: &str) -> Value {
    json!({"type": kind, "x-mcp-header": header})
}

#[test]
fn headers_mirror_the_body_as_the_policy_left_it() {
    let policy = "version: 1\nservers:\n  remote:\n    default_action: allow\n    tools:\n      \
                  echo: {action: transform, max_limit: 5}\n";
    let mut fixture = Fixture::build(
        Server::start(None),
        "http://127.0.0.1",
        json!({"policy": "policy.yml"}),
        |scratch, _| drop(scratch.write("home/profiles/policy.yml", policy)),
    );
    let properties = json!({
        "text": mirrored("string", "Text"),
        "limit": mirrored("integer", "Limit"),
        "unset": {"type": ["string", "null"], "x-mcp-header": "Unset"},
        "inner": {"properties": {"flag": mirrored("boolean", "Flag")}},
    });
    let tools = [tool("echo", properties), tool("bad", json!({"a": mirrored("object", "A")}))];
    answer(begin(&mut fixture, "tools/list", json!({})), page(json!(tools)));
    assert_eq!(fixture.client.message()["result"]["tools"], json!(tools[..1]));

    let arguments = json!({"text": "a\r\nb", "limit": 99, "unset": null, "inner": {"flag": false}});
    let call = begin(&mut fixture, "tools/call", json!({"name": "echo", "arguments": arguments}));
    let mut headers: Vec<_> = call.headers.iter().map(|(k, v)| format!("{k}: {v}")).collect();
    headers.retain(|header| header.starts_with("mcp-"));
    headers.sort();
    let expected = [
        "mcp-method: tools/call",
        "mcp-name: echo",
        "mcp-param-flag: false",
        "mcp-param-limit: 5",
        "mcp-param-text: =?base64?YQ0KYg==?=",
        "mcp-protocol-version: 2026-07-28",
    ];
    assert_eq!(headers, expected);
    let read = begin(&mut fixture, "resources/read", json!({"uri": "note://a"}));
    assert_eq!(read.header("mcp-name"), Some("note://a"));
}

#[test]
fn a_header_mismatch_lists_the_tools_and_tries_once_more() {
    let mismatch = |call: Asked| {
        let reply = error(&call.json()["id"], -32020, "mismatch");
        call.respond(400, &[JSON], reply);
    };
    let mut fixture = Fixture::new();
    mismatch(begin(
        &mut fixture,
        "tools/call",
        json!({"name": "echo", "arguments": {"text": "a"}}),
    ));
    answer(fixture.server.expect("tools/list"), json!({"tools": [], "nextCursor": ""}));
    let list = fixture.server.expect("tools/list");
    assert_eq!(list.json()["params"]["cursor"], "");
    answer(list, page(json!([tool("echo", json!({"text": mirrored("string", "Text")}))])));
    let call = fixture.server.expect("tools/call");
    assert_eq!(call.header("mcp-param-text"), Some("a"));
    mismatch(call);
    assert_eq!(fixture.client.message()["error"]["code"], -32020);
}

#[test]
fn a_cancellation_closes_the_stream_and_a_cut_stream_is_not_resumed() {
    let mut fixture = Fixture::new();
    let call = begin(&mut fixture, "tools/call", json!({"name": "echo"}));
    fixture.cancel(&call.json()["id"]);
    call.wait_for_close();

    let mut call = begin(&mut fixture, "tools/call", json!({"name": "echo"}));
    call.begin_events();
    call.chunk("id: 1\ndata:\n\n");
    drop(call);
    assert_contains(fixture.error(), "may have run");
    begin(&mut fixture, "prompts/list", json!({}));
}

#[test]
fn a_rejected_probe_lets_the_client_settle_on_an_era() {
    let mut fixture = Fixture::new();
    let mut unsupported = error(&Value::Null, -32022, "unsupported");
    unsupported["error"]["data"] = json!({"supported": ["2027-01-01"], "requested": "2026-07-28"});
    begin(&mut fixture, "server/discover", json!({})).respond(400, &[JSON], &unsupported);
    assert_eq!(fixture.client.message()["error"], unsupported["error"]);
    begin(&mut fixture, "server/discover", json!({})).respond(400, &[], "no session");
    assert_contains(fixture.error(), "It said: no session");
    fixture.opened().assert_works();
}
