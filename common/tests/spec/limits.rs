//! A small spec cannot stand for an amount that would exhaust its reader.

use muster_common::secret::Content;
use muster_common::spec::{self, LARGEST_SOURCES, Source};

use crate::support::*;

fn repeated(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

#[test]
fn variables_cannot_multiply_without_end() {
    let with = |files: usize, mentions: usize| {
        let content = "{{vars.a}}".repeat(mentions);
        let files =
            repeated(files, |n| format!("  - {{path: /f{n}, template: true, content: '{content}'}}\n"));
        resolve(&format!("{K0S}{POOLS}host:\n  files:\n{files}"), "workers", &[("a", &"x".repeat(1 << 20))])
    };
    assert_eq!(with(2, 19).unwrap().setup.host.files[1].content.0.len(), 19 << 20);
    for (files, mentions) in [(1, 50_000), (1000, 10)] {
        let cause = with(files, mentions).unwrap_err().cause;
        assert_eq!(cause, "the node's files and templates come to more than 40 MiB");
    }
}

#[test]
fn a_source_cannot_be_named_without_end() {
    let read = |count| {
        let files = repeated(count, |n| format!("  - {{path: /f{n}, source: large}}\n"));
        let text = format!("{K0S}{POOLS}host:\n  files:\n{files}");
        spec::read(text.as_bytes(), &mut |_| Ok(Source::File(Content(vec![0xff; LARGEST_SOURCES]))))
    };
    let (reading, _) = read(5000);
    assert_eq!(reading.problems[0].field, "host.files[64].source");
    assert!(reading.problems[0].message.ends_with("come to over 256 MiB"));

    let (reading, sources) = read(13);
    let blueprint =
        spec::Blueprint { spec: reading.spec.unwrap(), sources, ..blueprint(format!("{K0S}{POOLS}")) };
    let (id, name, pool) =
        ("a".repeat(12).parse().unwrap(), "n".parse().unwrap(), "workers".parse().unwrap());
    let node =
        spec::NodeView { id: &id, name: &name, pool: &pool, vars: &Default::default(), facts: &facts() };
    assert!(blueprint.resolve(node).unwrap_err().cause.ends_with("more than 40 MiB"));
}

#[test]
fn pools_are_counted() {
    let with = |count| format!("{K0S}{POOLS}{}", repeated(count, |n| format!("  p{n}: {{role: worker}}\n")));
    assert_eq!(problems(with(998)), [""; 0]);
    assert_eq!(problems(with(999)), ["f:6:1: error: pools: a cluster has at most 1000 pools"]);
}
