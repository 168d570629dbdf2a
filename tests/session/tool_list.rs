//! The tool list: masks, pages, and the guardian's own listing.

use serde_json::{Value, json};

use crate::common::{Scratch, assert_contains};
use crate::rig::*;

#[test]
fn masked_tools_leave_every_page_and_the_rest_keeps_its_bytes() {
    let scratch = Scratch::new();
    let mut rig =
        Rig::start(&scratch, &["--meta-tools", "--mask", "drop_*", "--mask", "governance_bump*"]);
    let first = rig.exchange(
        "tools/list",
        json!({}),
        json!({"tools": [tool("a"), tool("governance_status")], "nextCursor": ""}),
    );
    let listed: Vec<_> =
        first["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(
        listed,
        [
            "a",
            "governance_status",
            "governance_declare_intent",
            "governance_clear_intent",
            "governance_convergence_status"
        ]
    );
    let second = rig.exchange(
        "tools/list",
        json!({"cursor": ""}),
        json!({"tools": [tool("drop_a"), tool("drop_b")], "nextCursor": "3"}),
    );
    assert_eq!(second, json!({"tools": [], "nextCursor": "3"}));
    rig.client.send(request(1, "tools/list", json!({"cursor": "3"})));
    rig.server.message();
    let page = |masked| {
        format!(
            r#"{{"jsonrpc":"2.0","id":1,"result":{{"tools":[{masked}{{"name":"b", "x-y":1.10}}],"z":1e999}}}}"#
        )
    };
    rig.server.send(page(r#"{"name":"drop\u005fc"},{"name":"c","Name":"drop_d"},"#));
    assert_eq!(rig.client.line(), page(""));
}

#[test]
fn a_masked_or_nearly_listed_name_is_not_found() {
    let scratch = Scratch::new();
    let mut rig = Rig::start(&scratch, &["--mask", "write_*", "--mask", "governance_status"]);
    rig.client.begin("tools/call", call("write_file", json!({})));
    let own = rig.server.message();
    rig.server.answer(&own, json!({"tools": plain_tools()}));
    assert_eq!(
        rig.client.message()["error"],
        json!({"code": -32602, "message": "tool not found: write_file"})
    );
    for name in ["WRITE_other", "Read_File", " read_file", "governance_status"] {
        assert_eq!(
            rig.refused(name, json!({}))["error"]["message"],
            format!("tool not found: {name}")
        );
    }
    rig.passes("unlisted", json!({}), text("ok"));
    let calls = scratch.calls();
    assert_eq!(calls[0]["gate"], "mask");
    assert_contains(&calls[5]["reason"], "not checked against a schema");
}

fn needs(property: &str) -> Value {
    json!([{"name": "t", "inputSchema": {"type": "object", "required": [property]}}])
}

#[test]
fn calls_before_any_list_wait_for_one_listing_and_keep_their_order() {
    let scratch = Scratch::new();
    let mut rig = Rig::start(&scratch, &[]);
    for arguments in [json!({"a": 1}), json!({}), json!({"a": 3}), json!({"a": 4})] {
        rig.client.begin("tools/call", modern(call("t", arguments)));
    }
    rig.client.send(notification("notifications/cancelled", json!({"requestId": 1004})));
    let first_page = rig.server.message();
    assert_eq!(first_page["params"], modern(json!({})));
    rig.assert_quiet();
    rig.server.answer(&first_page, json!({"tools": [], "nextCursor": "2"}));
    let second_page = rig.server.message();
    assert_eq!(second_page["params"], modern(json!({"cursor": "2"})));
    rig.server.answer(&second_page, json!({"tools": needs("a")}));
    let refusal = rig.client.message();
    assert_eq!(
        (&decision(&refusal)["gate"], &refusal["result"]["resultType"]),
        (&json!("schema"), &json!("complete"))
    );
    assert_eq!([(); 2].map(|()| rig.server.message()["id"].clone()), [1001, 1003]);
    rig.assert_quiet();
}

#[test]
fn the_latest_schema_counts_after_a_change() {
    let scratch = Scratch::new();
    configure(&scratch, json!({"pins": "off"}));
    let mut rig = Rig::start(&scratch, &[]);
    rig.list(needs("a"));
    assert_eq!(rig.gate("t", json!({"b": 1})), "schema");
    rig.server.send(notification("notifications/tools/list_changed", json!({})));
    rig.client.message();
    let id = rig.client.begin("tools/call", call("t", json!({"b": 1})));
    let own = rig.server.message();
    rig.server.answer(&own, json!({"tools": needs("b")}));
    assert_eq!(rig.server.message()["id"], id);
}

#[test]
fn a_server_that_will_not_list_or_never_stops_still_gets_the_call() {
    let scratch = Scratch::new();
    for reply in [
        json!({"error": {"code": -32601, "message": "no"}}),
        json!({"result": {"tools": [], "nextCursor": "more"}}),
        json!(null),
    ] {
        let mut rig = Rig::start(&scratch, &[]);
        rig.client.begin("tools/call", call("t", json!({})));
        let mut asked = rig.server.message();
        while asked["method"] == "tools/list" {
            if let Some((key, value)) = reply.as_object().and_then(|reply| reply.iter().next()) {
                rig.server.send(json!({"jsonrpc": "2.0", "id": asked["id"], key: value}));
            }
            asked = rig.server.message();
        }
        assert_eq!(asked["method"], "tools/call");
    }
}

#[test]
fn a_filtered_modern_list_is_not_to_be_cached() {
    let scratch = Scratch::new();
    let page =
        json!({"resultType": "complete", "tools": [], "cacheScope": "public", "ttlMs": 60000});
    let result =
        Rig::start(&scratch, &["--mask", "x"]).exchange("tools/list", modern(json!({})), page);
    assert_eq!((&result["cacheScope"], &result["ttlMs"]), (&json!("private"), &json!(0)));
}

#[test]
fn a_change_during_our_listing_starts_it_again_and_later_requests_keep_their_place() {
    let scratch = Scratch::new();
    let mut rig = Rig::start(&scratch, &[]);
    rig.client.begin("tools/call", call("t", json!({})));
    let later = rig.client.begin("resources/read", json!({"uri": "x:y"}));
    for is_disturbed in [true, false] {
        let first_page = rig.server.message();
        assert_eq!(first_page["params"], json!({}));
        rig.server.answer(&first_page, json!({"tools": needs("a"), "nextCursor": "2"}));
        let second_page = rig.server.message();
        if is_disturbed {
            rig.server.send(notification("notifications/tools/list_changed", json!({})));
            rig.client.message();
        }
        rig.server.answer(&second_page, json!({"tools": []}));
    }
    assert_eq!(decision(&rig.client.message())["gate"], "schema");
    assert_eq!(rig.server.message()["id"], later);
}
