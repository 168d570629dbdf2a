//! What the writer puts on disk.

use std::fs;

use mcp_guardian::base::clock::unix_ms;
use mcp_guardian::json::Document;
use mcp_guardian::ledger::*;
use serde_json::json;

use crate::common::peer::TIMEOUT;
use crate::common::{Scratch, assert_contains};
use crate::fixture::*;

#[test]
fn nothing_is_made_before_the_first_record() {
    let scratch = Scratch::new();
    let ledger = Writer::new(&scratch, 0).ledger;
    assert_eq!((ledger.depth(), ledger.genesis_hash()), (0, None));
    ledger.close();
    assert!(!scratch.path("home").exists());
}

#[test]
fn the_argument_hash_ignores_spelling_and_depends_on_the_key() {
    let (scratch, other) = (Scratch::new(), Scratch::new());
    let hash = |scratch, text: &str| {
        Writer::new(scratch, 0).ledger.hash_arguments(Document::parse(text).unwrap().root())
    };
    let first = hash(&scratch, r#"{"a":1,"b":"x"}"#);
    assert_eq!(first, hash(&scratch, r#"{ "b": "\u0078", "a": 1 }"#));
    assert_ne!(first, hash(&scratch, r#"{"a":2,"b":"x"}"#));
    assert_ne!(first, hash(&other, r#"{"a":1,"b":"x"}"#));
}

#[test]
fn text_is_redacted_before_it_is_shortened() {
    let scratch = Scratch::new();
    let mut settings = settings(&scratch, "files");
    let secret = "Zq8Lw3Vt6Rn1Xk9Pb4Hs";
    settings.secrets.push(secret.into());
    let mut writer = Writer::with(&settings, days_ago(1));
    for padding in [0, 246, 1014, 100_000] {
        let text = format!("{} {secret} and more", "x".repeat(padding));
        let arguments =
            json!({"password": "sesame", "deep": [{&text: text}], "many": vec![1.5; 9999]});
        let arguments = Document::parse(arguments.to_string()).unwrap();
        let (tool, reason, arguments) = (&*text, Some(&*text), Some(arguments.root()));
        writer.call(&DecisionRecord { tool, reason, arguments, ..read_of(&text) }, Some(&text));
        writer.event(EventKind::IntentDeclared, &[("goal", &text)]);
    }
    let login = Document::parse(r#"{"user":"ada","password":"sesame","n":1.10}"#).unwrap();
    writer.call(&DecisionRecord { arguments: Some(login.root()), ..read_of("") }, None);
    let text = fs::read_to_string(&receipts(&scratch)[0]).unwrap();
    assert!(!text.contains(&secret[..6]) && !text.contains("sesame"));
    assert!(text.lines().all(|line| line.len() < 8000));
    let view = scratch.run(&["view", "--json"]);
    assert_eq!(view.json_lines().len(), 5);
    assert_contains(view.stdout, r#"{"user":"ada","password":"[REDACTED]","n":1.10}"#);
}

#[test]
fn files_roll_daily_and_an_outcome_joins_its_decision() {
    let scratch = Scratch::new();
    let mut writer = Writer::new(&scratch, days_ago(2));
    let slow = writer.decide(&read_of("/slow"));
    writer.now = days_ago(1);
    let quick = writer.read("/quick");
    let last = writer.end(slow, 86_400_000_000, None);
    assert_eq!([slow, quick, last], [1, 3, 4]);
    writer.ledger.wait_durable(last).unwrap();
    assert_eq!(writer.ledger.depth(), 2);
    drop(writer);
    assert_eq!(viewed(&scratch, &[], "outcome"), ["success", "success"]);
    assert_verify(&scratch, &[], 0, "2 calls, 4 records, 2 files.");
}

#[test]
fn a_clock_that_jumps_to_and_fro_hides_no_call() {
    let scratch = Scratch::new();
    let mut writer = Writer::new(&scratch, 0);
    for (target, minutes_ago) in [("/a", 1), ("/b", 120), ("/c", 0)] {
        writer.now = unix_ms() - minutes_ago * 60_000;
        writer.read(target);
    }
    drop(writer);
    assert_eq!(viewed(&scratch, &["--since", "1h", "--limit", "9"], "target"), ["/a", "/c"]);
    assert_verify(&scratch, &[], 0, "3 calls");
}

#[test]
fn heads_are_signed_while_the_process_lives() {
    let scratch = Scratch::new();
    let mut writer = Writer::new(&scratch, days_ago(1));
    for target in ["/first", "/after-a-pause"] {
        writer.read(target);
        let text = fs::read_to_string(&receipts(&scratch)[0]).unwrap();
        let started = std::time::Instant::now();
        let head = || signed_head(&home(&scratch), &scratch.path(STATE)).unwrap();
        while head().is_none_or(|head| !text.ends_with(&format!("{}\"}}\n", head.hash))) {
            assert!(started.elapsed() < TIMEOUT);
            std::thread::sleep(std::time::Duration::from_millis(150));
        }
    }
}

#[test]
fn threads_and_ledgers_share_a_directory() {
    let scratch = Scratch::new();
    let ledgers = [(); 3].map(|()| Writer::new(&scratch, 0).ledger);
    std::thread::scope(|scope| {
        for ledger in ledgers.iter().chain(&ledgers).cloned() {
            scope.spawn(move || {
                let mut writer = Writer { ledger, now: days_ago(1), trace: TRACE.into() };
                for _ in 0..20 {
                    let call = writer.decide(&read_of("/a"));
                    writer.ledger.begin_sync();
                    writer.ledger.wait_durable(call).unwrap();
                    writer.end(call, 1, None);
                }
            });
        }
        assert!(scratch.run(&["verify"]).status != 1);
    });
    for ledger in &ledgers {
        ledger.close();
    }
    assert_eq!(ledgers[0].depth(), 120);
    assert_verify(&scratch, &[], 0, "120 calls, 240 records, 3 files.");
}
