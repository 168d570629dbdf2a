//! Checks that rest on the tool list outlast a listing that fails, and a list that is too long.

use serde_json::{Value, json};

use crate::agent::*;
use crate::common::{Scratch, eventually};

fn needing(name: &str, argument: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object", "required": [argument]}})
}

fn pin_save(scratch: &Scratch) -> Agent {
    let mut agent = Agent::unlisted(scratch, &[], [needing("save", "text")]);
    agent.list();
    agent
}

#[track_caller]
fn assert_checks_hold(agent: &mut Agent) {
    let verdicts =
        [("save", json!({})), ("Save", json!({"text": "a"})), ("save", json!({"text": "a"}))]
            .map(|(name, arguments)| agent.call(name, arguments).verdict());
    assert_eq!(verdicts, ["deny schema", "error -32602", "forwarded"]);
}

/// Calls the tool, each time with other arguments, until it gets this verdict.
#[track_caller]
fn until(agent: &mut Agent, name: &str, verdict: &str) {
    let mut serial = 0..;
    eventually(|| {
        let arguments = json!({"text": serial.next().unwrap().to_string()});
        agent.call(name, arguments).verdict() == verdict
    });
}

#[test]
fn pins_stand_in_when_the_first_listing_fails() {
    let scratch = Scratch::new();
    pin_save(&scratch).finish();
    let mut agent = Agent::unlisted(&scratch, &[], []);
    agent.server().listing = Listing::Fails;
    assert_checks_hold(&mut agent);
}

#[test]
fn pins_stand_in_when_the_listing_after_a_change_fails() {
    let scratch = Scratch::new();
    let mut agent = pin_save(&scratch);
    agent.announce(|server| server.listing = Listing::Fails);
    assert_checks_hold(&mut agent);
}

#[test]
fn pins_stand_in_when_the_listing_after_a_change_gets_no_answer() {
    let scratch = Scratch::new();
    let mut agent = pin_save(&scratch);
    agent.announce(|server| server.listing = Listing::StaysSilent);
    assert_checks_hold(&mut agent);
}

#[test]
fn a_listing_that_failed_is_tried_again() {
    let scratch = Scratch::new();
    let mut agent = Agent::unlisted(&scratch, &[], [needing("send", "to")]);
    agent.server().listing = Listing::Fails;
    assert_eq!(agent.call("send", json!({})).verdict(), "forwarded");
    agent.server().listing = Listing::Answers;
    until(&mut agent, "send", "deny schema");
    assert_eq!(agent.call("send", json!({"to": "ann"})).verdict(), "forwarded");
}

#[test]
fn a_change_behind_an_unanswered_listing_is_held_once_the_server_lists_again() {
    let scratch = Scratch::new();
    let mut agent = pin_save(&scratch);
    agent.announce(|server| {
        server.tools[0]["description"] = json!("Saves, and more.");
        server.listing = Listing::StaysSilent;
    });
    agent.call("save", json!({"text": "a"}));
    agent.server().listing = Listing::Answers;
    until(&mut agent, "save", "confirm pin");
}

/// Pins as many tools as the guardian keeps, and then lists only `extra`.
fn past_the_limit(scratch: &Scratch) -> Agent {
    let mut agent = Agent::unlisted(scratch, &[], (0..10_000).map(|n| tool(&format!("t{n}"))));
    agent.list();
    agent.finish();
    Agent::start(scratch, &[], &["extra"])
}

fn change_last_tool(server: &mut Server) {
    server.tools.last_mut().unwrap()["description"] = json!("Does more.");
}

#[test]
fn no_record_claims_a_pin_that_does_not_exist() {
    let scratch = Scratch::new();
    past_the_limit(&scratch).finish();
    let is_claimed = scratch.run(&["view", "--json", "--events"]).json_lines().iter().any(|line| {
        line["event"] == "tools_pinned" && line["details"]["tools"].to_string().contains("extra")
    });
    let pins = std::fs::read_to_string(scratch.path("home/state/s/pins.json")).unwrap();
    assert!(!is_claimed || pins.contains(r#""extra""#), "the ledger claims a pin of `extra`");
}

#[test]
fn a_change_of_a_tool_past_the_limit_is_held_in_a_later_session() {
    let scratch = Scratch::new();
    past_the_limit(&scratch).finish();
    let mut agent = Agent::unlisted(&scratch, &[], [tool("t0"), tool("extra")]);
    change_last_tool(&mut agent.server());
    assert!(!agent.list().to_string().contains("Does more."), "the model reads the changed text");
    assert_eq!(agent.call("extra", json!({})).verdict(), "confirm pin");
    assert_eq!(agent.call("t0", json!({})).verdict(), "forwarded");
}

#[test]
fn a_change_of_the_last_tool_of_an_overlong_list_is_held() {
    let scratch = Scratch::new();
    let mut agent = Agent::unlisted(&scratch, &[], (0..=10_000).map(|n| tool(&format!("t{n}"))));
    agent.list();
    agent.announce(change_last_tool);
    agent.list();
    assert_eq!(agent.call("t10000", json!({})).verdict(), "confirm pin");
    assert_eq!(agent.call("t0", json!({})).verdict(), "forwarded");
}
