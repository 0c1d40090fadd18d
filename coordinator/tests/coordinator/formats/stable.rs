//! What was handed out once comes out the same from every release.

use muster::store::TokenTerms;
use muster::user_data::{self, EmbeddedAgent, Format, Ingredients, Order, iso};
use muster_common::digest::Sha256;
use muster_common::distro::Arch;
use muster_common::secret::Secret;
use serde_json::json;

const TOKEN: &str = "mst1.abcdefghijkl.0123456789abcdefghijklmnopqrstuv";

fn ingredients() -> Ingredients {
    Ingredients {
        pool: "demo/workers".to_owned(),
        urls: vec!["https://muster.example.com:7543".parse().unwrap()],
        proxy: Some(Secret::new("http://proxy.example.com:3128")),
        ca: Sha256::of("ca"),
        agents: [(Arch::Amd64, Sha256::of("amd64")), (Arch::Arm, Sha256::of("arm"))].into(),
        token: TOKEN.parse().unwrap(),
    }
}

/// The lines that matter of the first release's script.
fn stored_script() -> Secret {
    let [amd64, arm, ca] = ["amd64", "arm", "ca"].map(Sha256::of);
    Secret::new(format!(
        r#"#!/bin/sh
say() {{ echo "muster: $*" >&2; }};
case $(uname -m) in x86_64|amd64) sum="{amd64}";; aarch64|arm64) sum="";; arm*) sum="{arm}";; *) sum="";; esac;
echo {TOKEN} | "$dir/muster-agent" install --url "https://muster.example.com:7543" --ca-sha256 {ca} --token-file -;
"#
    ))
}

#[test]
fn ingredients_are_read_back_from_a_script_of_any_release() {
    let wanted = ingredients();
    let terms = json!({ "pool": "workers", "vars": {}, "urls": wanted.urls, "proxy": wanted.proxy, "explicit": false });
    let terms: TokenTerms = serde_json::from_value(terms).unwrap();
    for script in [stored_script(), user_data::script(&wanted)] {
        assert_eq!(Ingredients::read(&script, wanted.pool.clone(), &terms), Some(ingredients()));
    }
}

/// Never correct a digest here: other bytes make OpenTofu replace machines.
#[test]
fn no_format_ever_changes() {
    let (script, ingredients) = (stored_script(), ingredients());
    let render = |format, embed: bool, merge: Option<&str>| {
        let agent =
            embed.then(|| EmbeddedAgent { arch: Arch::Arm, digest: Sha256::of("arm"), bytes: vec![7; 99] });
        let order = Order {
            format,
            script: &script,
            ingredients: &ingredients,
            agent,
            merge: merge.map(Secret::new),
        };
        order.render().unwrap().expose().as_bytes().to_vec()
    };
    let meta_data = user_data::meta_data(&ingredients.token.id, Some(&"a".parse().unwrap()));
    let outputs = [
        render(Format::Sh, false, None),
        render(Format::OneLiner, false, None),
        render(Format::CloudConfig, false, None),
        render(Format::Ignition, false, None),
        render(Format::Sh, true, None),
        render(Format::Ignition, true, Some(r#"{"passwd": {}, "ignition": {"version": "3.4.0"}}"#)),
        render(Format::Sh, false, Some("#cloud-config\nruncmd: [date]\n")),
        render(Format::Sh, false, Some("#!/bin/sh\necho grüß\n")),
        iso::seed(&[
            ("meta-data", meta_data.as_bytes()),
            ("user-data", &render(Format::Nocloud, false, None)),
        ]),
    ];
    assert_eq!(
        outputs.map(|bytes| Sha256::of(bytes).to_string()[..8].to_owned()).join(" "),
        "5d14ea31 38e92e52 cc758dad c976250e 93385b10 0eb9a51d 0ed990aa 4139018a bb6a09be"
    );
}
