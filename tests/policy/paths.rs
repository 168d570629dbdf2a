use std::os::unix::fs::symlink;

use serde_json::json;

use crate::Trial;
use crate::common::assert_contains;
use crate::common::random::Random;

fn with_links(checks: &str) -> Trial {
    let trial = Trial::of_checks(checks);
    for file in ["work/src/deep/a.rs", "work/.env", "work/plain", "outside/sub/secret"] {
        trial.0.write(file, "");
    }
    let links = [
        ("out", "../outside"),
        ("sub", "../outside/sub"),
        ("dangling", "../outside/new"),
        ("inner", "src/deep"),
        ("alias", ".env"),
        ("src/.env", "../plain"),
        ("chain", "out"),
        ("loop", "loop"),
        ("../door", "work"),
    ];
    for (link, target) in links {
        symlink(target, trial.0.path("work").join(link)).unwrap();
    }
    trial
}

const PROJECT: &str = r#"paths: ["./**"], deny_paths: ["**/.env", "*.{pem,key}", ./private/]"#;

#[test]
fn paths_that_stay_inside_pass() {
    let trial = with_links(PROJECT);
    let root = trial.0.path("work").display().to_string();
    trial.expect_under(
        "path",
        "allow",
        &[
            "",
            "./",
            "src//./deep/",
            "new/dir/file",
            "..a",
            "a..b/...",
            "../work/plain",
            "inner/a.rs",
            "inner/new",
            "../door/plain",
            "out/../work/plain",
            "plain/below",
            ".env.example",
            "private2",
            "~$draft.docx",
            "a b/%2e%2e",
            "src\\deep",
            "a:b",
            &root,
            &format!("{root}/src/"),
            &format!("file://{root}/a%20b"),
            &format!("FILE://localhost{root}"),
            &"long/".repeat(200),
        ],
    );
}

#[test]
fn every_way_out_is_denied() {
    let trial = with_links(PROJECT);
    let root = trial.0.path("work").display().to_string();
    trial.expect_under(
        "path",
        "deny",
        &[
            "..",
            "/",
            "../work2",
            "new/../../x",
            "out",
            "out/sub/secret",
            "out/new/deep",
            "chain/x",
            "dangling",
            "loop",
            "sub/../x",
            "new/../out/x",
            "inner/../../x",
            "~",
            "~/x",
            "~root/x",
            "..\\x",
            "a\nb",
            "a\u{7f}",
            "https://example.test/x",
            "file://host/x",
            "file:x",
            "/proc/self/cwd/plain",
            &format!("{root}2"),
            &format!("{root}/sub/../x"),
            &format!("{root}/inner/../../x"),
            &format!("file://{root}/%2e%2e/x"),
            &format!("file://{root}/a%00"),
            &format!("file://{root}/x#/../../y"),
            &"a/".repeat(3000),
        ],
    );
    trial.expect_under(
        "path",
        "deny",
        &[
            ".env",
            "a/b/.env",
            ".env/",
            ".env/.",
            ".env ",
            ".env\"",
            "alias",
            "src/.env",
            "a/id.pem",
            "id.key",
            "private",
            "private/a/b",
        ],
    );
}

#[test]
fn patterns_are_anchored_and_stars_stop_at_slashes() {
    let trial = with_links(
        r#"paths: ["docs/*.md", "./a/**/z?", "./app/[id]/*", "./v[0-9]", "~/notes/**", "../outside/sub/*", "**/*.txt", "./out/**"]"#,
    );
    trial.expect_under(
        "path",
        "allow",
        &[
            "docs/a.md",
            "docs/.md",
            "a/z1",
            "a/b/z1/c/z2",
            "app/[id]/page",
            "v7",
            "~/notes",
            "../user/notes/a",
            "sub/secret",
            "b/c.txt",
        ],
    );
    trial.expect_under(
        "path",
        "deny",
        &[
            "docs/b/a.md",
            "b/docs/a.md",
            "docs",
            "a/z1/b",
            "a/z12",
            "vx",
            "~/other",
            "../c.txt",
            "out/x",
        ],
    );
    let trial = with_links(r#"deny_paths: ["**/work/**", "./out/**"]"#);
    trial.expect_under("path", "allow", &["plain", "/etc/hosts"]);
    trial.expect_under("path", "deny", &["a/work/b", "/other/work/b", "../outside/x"]);
}

#[test]
fn paths_are_found_under_keys_of_any_style_and_depth() {
    let trial = Trial::of_checks(PROJECT);
    let keys = [
        "PATH",
        "filepath",
        "file_name",
        "fileNames",
        "outputFile",
        "XMLFile",
        "log-dir",
        "workdir",
        "Directories",
        "parentFolder",
        "cwd",
        "roots",
        "path2",
        "path\u{17f}",
        "\u{17f}ource",
        "destinationpath",
    ];
    trial.expect(
        "deny",
        &keys.map(|key| json!({"path": "a", "edits": [{"x": {key: [["a", "../b"]]}}]})),
    );
    trial.expect(
        "allow",
        &["profile", "PROFILE", "xpath", "content", "resource", "redir", "file_type"]
            .map(|key| json!({"path": "a", key: "../b"})),
    );
    trial.expect("allow", &[json!({"depth": 2, "path": null})]);
    trial.expect(
        "deny",
        &[json!({"files": [{"name": "../b"}]}), json!({"paths": [], "more": ["../b"]})],
    );
    assert_contains(&trial.judge("t", json!({"where": "a"}))["reason"], "path_keys");

    let named = Trial::of_checks(r#"paths: ["./**"], path_keys: [where_to]"#);
    named.expect("allow", &[json!({"whereTo": "a", "source": "../b"})]);
    named.expect("deny", &[json!({"whereTo": "../b"}), json!({"path": "a"})]);

    let both = Trial::of_checks(r#"paths: ["./**"], commands: [ls], hosts: [example.test]"#);
    both.expect(
        "allow",
        &[
            json!({"command": "ls"}),
            json!({"command": "ls", "cwd": "a"}),
            json!({"source": "https://example.test/a"}),
        ],
    );
    both.expect(
        "deny",
        &[json!({"cwd": "a", "line": "make"}), json!({"source": "https://other.test/a"})],
    );
}

#[test]
fn the_keys_of_a_map_of_files_are_paths_and_its_values_are_not() {
    let trial = Trial::of_checks(PROJECT);
    let denied = [
        json!({"files": {"/etc/x": "a"}}),
        json!({"path": "a", "files": {"b": {"content": ""}, "c/.env": {"content": ""}}}),
        json!({"files": {"a": "1", "./a": "2"}}),
        json!({"files": {"a.txt": "", "path": "../b"}}),
    ];
    trial.expect("deny", &denied);
    let root = trial.0.path("work").display().to_string();
    let sent = json!({"files": {"docs/path": "/etc/x", "Makefile": "../a"}});
    assert_eq!(
        trial.judge("t", sent)["arguments"],
        json!({"files": {format!("{root}/docs/path"): "/etc/x", format!("{root}/Makefile"): "../a"}})
    );
    let kept = json!({"path": root, "files": {"include": ["*"]}, "routes": {"/api": "a"}});
    assert_eq!(trial.judge("t", kept.clone())["arguments"], kept);
}

#[test]
fn a_key_that_may_hold_a_path_is_judged_if_its_text_leads_out() {
    let trial = Trial::of_checks(r#"paths: ["./src/**"]"#);
    let beside = |(key, text): (&str, &str)| json!({"source": "src/a", key: text});
    trial
        .expect("deny", &[("target", "/etc/x"), ("to", "~/a"), ("new_name", "a/../b")].map(beside));
    let others = [("target", "main..origin/dev"), ("to", "a@b.test"), ("output", "// a\nb")];
    trial.expect("allow", &others.map(beside));
    let code = [("from", "// a note"), ("to", "/* a */"), ("target", "//a:b"), ("name", "/^a$/")];
    trial.expect("allow", &code.map(beside));
    let paths = ["//etc/x", "/./x", "/", "/new/x", "// a/../etc/x"];
    trial.expect("deny", &paths.map(|text| beside(("to", text))));
    assert_contains(&trial.judge("t", beside(("link", "/login")))["reason"], "path_keys");
    let document = json!({"paths": {"/users": {}, "@/*": ["a"]}});
    let call = json!({"path": "src/a", "json": document});
    assert_eq!(trial.judge("t", call)["arguments"]["json"], document);
    assert_eq!(trial.judge("t", beside(("to", "src/../src")))["arguments"]["to"], "src/../src");
}

#[test]
fn a_relative_path_is_forwarded_as_the_absolute_one() {
    let trial = with_links(r#"paths: ["./**", "~/**"]"#);
    let (root, user) =
        (trial.0.path("work").display().to_string(), trial.0.path("user").display().to_string());
    let sent = format!(
        r#"{{"n": 1.10, "paths": ["src/../a", "inner", "d/", "~/x", "{root}/./b"], "text": "\u0061"}}"#
    );
    let forwarded = format!(
        r#"{{"n": 1.10, "paths": ["{root}/a", "{root}/inner", "{root}/d/", "{user}/x", "{root}/./b"], "text": "\u0061"}}"#
    );
    assert_contains(trial.check(&["--json", "t", &sent]).stdout, &forwarded);

    trial.expect("allow", &[json!({"paths": vec!["a"; 20_000]})]);
    trial.expect("deny", &[json!({"paths": vec!["a"; 20_001]})]);

    let kept = with_links(r#"paths: ["./**"], relative_paths: keep"#);
    assert_eq!(kept.judge("t", json!({"path": "out/x"}))["arguments"], json!({"path": "out/x"}));
    kept.expect_under("path", "allow", &["out/x"]);
    kept.expect_under("path", "deny", &["a/../../x", "../work/x", "/etc/hosts", "~/x"]);
}

#[test]
fn the_root_comes_from_the_flag_then_the_file_and_is_never_wide_by_accident() {
    let trial = Trial::of(
        "version: 1\nroot: project\nservers: {s: {tools: {t: {action: allow, paths: [./**]}}}}",
    );
    assert_contains(trial.check(&["t"]).stderr, "as the root");
    trial.0.write("project/a", "");
    assert_contains(trial.check(&["t", r#"{"path": "a"}"#]).stdout, "/project/a");
    assert_contains(trial.check(&["--root", ".", "t", r#"{"path": "a"}"#]).stdout, "/work/a");

    for directory in ["/".into(), trial.0.path("project")] {
        let run = |args: &[&str]| {
            let mut command = trial.0.command(&[&["check", "t", "--policy"], args].concat());
            crate::common::finish(
                command.current_dir(&directory).env("HOME", trial.0.path("project")),
            )
        };
        assert_contains(run(&["filesystem"]).stderr, "--root");
        assert_eq!(
            [
                run(&["filesystem"]).status,
                run(&["filesystem", "--root", "."]).status,
                run(&["http"]).status
            ],
            [2, 0, 0]
        );
    }
}

#[test]
fn what_is_forwarded_opens_only_files_inside_the_root() {
    let trial = with_links(r#"paths: ["./**"]"#);
    let (root, mut random) = (trial.0.path("work"), Random::new(3));
    let names =
        ["..", "..", ".", "src", "deep", "out", "sub", "inner", "chain", "work", "door", "outside"];
    let (mut inside, mut outside) = (Vec::new(), Vec::new());
    for _ in 0..4000 {
        let path =
            (0..1 + random.below(5)).fold(root.clone(), |path, _| path.join(random.pick(&names)));
        match path.canonicalize() {
            Ok(real) if !real.starts_with(&root) => outside.push(json!({"path": path})),
            Ok(_) if !path.to_string_lossy().contains("..") => inside.push(json!({"path": path})),
            _ => {}
        }
    }
    assert!(inside.len() > 100 && outside.len() > 100);
    trial.expect("allow", &inside);
    trial.expect("deny", &outside);
}
