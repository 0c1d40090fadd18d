//! Files, links, accounts and scripts.

use muster_common::spec::Blueprint;
use muster_common::wire::Host;
use serde_json::json;

use crate::support::*;

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";
const HASH: &str = "$6$salt$hunter2hunter2hunter2hunter2";

fn spec(section: impl std::fmt::Display) -> String {
    format!("{K0S}pools: {{all: {{role: single}}}}\nhost: {section}\n")
}

fn host(section: impl std::fmt::Display) -> Host {
    resolve(&spec(section), "all", &[]).unwrap().setup.host
}

#[test]
fn nothing_can_add_a_field_or_line_to_an_account_file_and_no_refusal_quotes_a_secret() {
    for (field, value, cause) in [
        ("name", json!("ALL"), "a user's name has"),
        ("name", json!("a:x:0:0"), "a user's name has"),
        ("name", json!("-a"), "a user's name has"),
        ("name", json!("1000"), "a user's name has"),
        ("uid", json!(u32::MAX), "is reserved"),
        ("groups", json!(["adm,wheel"]), "expected one group's name"),
        ("comment", json!("a\nb"), "one short line"),
        ("home", json!("/a:b"), "one short line"),
        ("shell", json!("bash"), "an absolute path"),
        ("passwordHash", json!("hunter2"), "not the password itself"),
        ("passwordHash", json!(format!("{HASH}:0")), "not the password itself"),
        ("sshAuthorizedKeys", json!([format!("{KEY}\n{KEY}")]), "a key is one line"),
        ("sshAuthorizedKeys", json!([&KEY[..KEY.len() - 4]]), "a whole public key"),
        ("sshAuthorizedKeys", json!([KEY.replace("ssh-ed25519", "ssh-rsa")]), "a whole public key"),
        ("sshAuthorizedKeys", json!(["-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2"]), "a private key"),
    ] {
        let mut user = json!({"name": "ops"});
        user[field] = value;
        let found = problems(spec(json!({"users": [user]})));
        assert!(
            found.len() == 1 && found[0].contains(field) && found[0].contains(cause),
            "{field}: {found:?}"
        );
        assert!(!found[0].contains("hunter2"));
    }
}

#[test]
fn a_wrong_entry_is_named_and_no_secret_with_it() {
    for (section, cause) in [
        ("{files: [{path: /a, folder: true, content: hunter2}]}", "folder: this makes an empty folder"),
        (
            "{files: [{path: /a, secret: true, template: true, content: 'a{{hunter2}}'}]}",
            "followed by no name",
        ),
        ("{files: [{path: /a, content: pass,hunter2}]}", "put quotes around text that holds a comma"),
        ("{files: [{path: /a, source: 'https://me:hunter2@example.com/a'}]}", "a URL needs `sha256`"),
        ("{links: [{path: /a, target: ''}]}", "target: expected a path"),
        ("{links: [{path: /a, target: //a}]}", "cannot point to itself"),
        ("{groups: [a, {name: a}]}", "a is listed twice"),
        ("{users: [{name: a, uid: 7}, {name: b, uid: 7}]}", "uid 7 is listed twice"),
        ("{users: [{name: a, gid: 7, primaryGroup: b}]}", "not both"),
        ("{hooks: {backup: {after: [' ']}}}", "hooks.backup.after[0]: a command cannot be empty"),
    ] {
        let found = problems(spec(section));
        assert!(found.len() == 1 && found[0].contains(cause) && !found[0].contains("hunter2"), "{found:?}");
    }
}

#[test]
fn paths_that_would_undo_each_other_are_refused() {
    for (section, cause) in [
        (
            "{files: [{path: /a, content: x}, {path: /a/b, content: x}]}",
            "/a/b lies below /a, which `files` makes a file",
        ),
        (
            "{files: [{path: /a/b, content: x}], links: [{path: /a, target: c}]}",
            "/a/b of `files` is in the way of the link /a",
        ),
    ] {
        assert_eq!(resolve(&spec(section), "all", &[]).unwrap_err().cause, cause);
    }
}

#[test]
fn users_merge_by_name_and_hooks_are_appended() {
    let text = format!(
        "{K0S}pools: {{all: {{role: single, host: {{users: [{{name: a}}], hooks: {{upgrade: {{before: [pool]}}}}}}}}}}\n\
         host: {{groups: [g], users: [{{name: a, sudo: true}}, {{name: b, passwordHash: {HASH}}}], \
         hooks: {{upgrade: {{before: [cluster]}}}}}}\nnodes: {{n1: {{host: {{hooks: {{backup: {{after: [node]}}}}}}}}}}"
    );
    let host = resolve(&text, "all", &[]).unwrap().setup.host;
    assert_eq!(
        host.users.iter().map(|user| (&*user.name, user.sudo)).collect::<Vec<_>>(),
        [("a", false), ("b", false)]
    );
    assert_eq!(
        json!([host.hooks.upgrade.before, host.hooks.backup.after]),
        json!([["cluster", "pool"], ["node"]])
    );
    let stored = blueprint(&text);
    assert!(host.groups.len() == 1 && stored.spec.host.has_secrets());
    assert_eq!(serde_json::from_str::<Blueprint>(&serde_json::to_string(&stored).unwrap()).unwrap(), stored);
}

#[test]
fn a_mode_is_octal_with_or_without_quotes_and_an_unclear_one_is_refused() {
    let section = |mode| format!("{{files: [{{path: /a, content: x, mode: {mode}, dirMode: {mode}}}]}}");
    for mode in ["0640", "640", "'0640'", "\"640\"", "0o640"] {
        let file = host(section(mode)).files.remove(0);
        assert_eq!((file.mode.0, file.dir_mode.0), (0o640, 0o640), "{mode}");
    }
    assert!(problems(spec(section("416")))[0].ends_with("could be octal or decimal; write 0640 or 0416"));
    assert!(problems(spec(section("493")))[0].starts_with("f:7:"));
}

#[test]
fn a_version_keeps_its_last_zero_and_a_bad_one_is_pointed_at() {
    let with = |version| format!("{K3S}{POOLS}").replace("v1.34.3+k3s1", version);
    let exported = serde_json::to_string(&blueprint(with("1.30")).spec).unwrap();
    assert_eq!(blueprint(exported).spec.version.to_string(), "v1.30");
    assert!(problems(with("1.30.x"))[0].starts_with("f:5:1: error: version: "));
    assert_eq!(host("{run: [true]}\nvars: {v: 1.30}").run_environment["MUSTER_VAR_V"], "1.30");
}

#[test]
fn windows_line_endings_quoted_into_a_spec_reach_no_key_or_script_and_stay_in_data() {
    let section = |end: &str| {
        let script = format!("#!/bin/sh{end}echo a{end}");
        json!({
            "users": [{"name": "a", "passwordHash": format!("{HASH}{end}"), "sshAuthorizedKeys": [format!("{KEY} me{end}")]}],
            "files": [
                {"path": "/script", "content": script},
                {"path": "/template", "template": true, "content": format!("a{end}b")},
            ],
            "run": [script],
            "hooks": {"apply": {"before": [script]}, "reset": {"after": [script]}},
        })
    };
    assert_eq!(host(section("\r\n")), host(section("\n")));
    assert_eq!(host(section("\n")).users[0].ssh_authorized_keys, [format!("{KEY} me")]);
    assert_eq!(host(json!({"files": [{"path": "/data", "content": "a\r\n"}]})).files[0].content.0, b"a\r\n");
}
