//! Any text is a policy or an error. Under a fixed policy, what is forwarded passes again
//! unchanged, and a path in it lies inside the root.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use mcp_guardian::config::Home;
use mcp_guardian::json::{Document, quote};
use mcp_guardian::ledger::Action;
use mcp_guardian::policy::{Policy, PolicyText, SelfProtection, validate_text};

const RULES: &str = r#"
version: 1
servers:
  s:
    resources: {uris: ["file:///usr/*", "https://*.example.org/*"]}
    tools:
      path: {action: transform, paths: ["./**"], deny_paths: ["**/.env"], max_limit: 5}
      command: {action: allow, commands: ["ls*", "sudo *"], deny_patterns: ["rm -rf", "a * | sh"]}
      query: {action: allow, sql_operations: [SELECT]}
"#;
const ROOT: &str = "/usr/share";

static JUDGES: LazyLock<(Policy, SelfProtection)> = LazyLock::new(|| {
    let text = PolicyText::parse(RULES, Path::new("policy")).unwrap();
    let home = Home::at(Path::new("/nowhere/home")).unwrap();
    let policy = text.compile("s", Some(Path::new(ROOT)), false).unwrap();
    (policy, SelfProtection::new(&home, home.path(), &[], None))
});

fuzz_target!(|text: &str| {
    let _ = validate_text(text);
    let pattern = quote(text);
    let lists = ["paths", "deny_paths", "commands", "deny_patterns", "hosts", "tools"];
    let rule = lists.map(|key| format!("{key}: [{pattern}]")).join(", ");
    let _ = validate_text(&format!(
        "version: 1\nservers: {{s: {{resources: {{uris: [{pattern}]}}, groups: {{g: {{{rule}}}}}}}}}"
    ));

    let (policy, protection) = &*JUDGES;
    let _ = policy.judge_resource(text);
    for tool in ["path", "command", "query"] {
        let keyed = format!(r#"{{"{tool}":{pattern}}}"#);
        for sent in [text, &keyed].into_iter().filter_map(|json| Document::parse(json).ok()) {
            let _ = protection.check_call(tool, sent.root(), true);
            let verdict = policy.judge(tool, sent.root());
            assert_eq!(verdict.reason.is_empty(), verdict.action != Action::Deny);
            let Some(forwarded) = verdict.arguments.filter(|_| verdict.reason.is_empty()) else {
                continue;
            };
            let forwarded = Document::parse(forwarded).unwrap();
            let path = forwarded.root().get_str("path").filter(|path| path.starts_with('/'));
            if let Some(real) = path.and_then(|path| Path::new(&*path).canonicalize().ok()) {
                assert!(real.starts_with(ROOT));
            }
            let again = policy.judge(tool, forwarded.root());
            assert_eq!((again.action, again.arguments), (verdict.action, None));
        }
    }
});
