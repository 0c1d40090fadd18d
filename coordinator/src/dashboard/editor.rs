//! Writing a spec. The script fetches it, and shows its errors and its diff before it can be applied.

use axum::extract::{Path, State};
use axum::response::Response;
use maud::{Markup, html};

use super::Shared;
use super::frame::{Section, Viewer};
use super::parts::heading;

pub const FIRST_SPEC: &str = "\
apiVersion: muster/v1
kind: Cluster
name: demo
distro: k0s              # or k3s
version: stable
pools:
  control: {role: controller+worker, count: 1}
  workers: {role: worker, count: 2}
";

pub async fn new_cluster(viewer: Viewer) -> Response {
    let content = viewer.require_admin().map(|()| editor(&[("/", "Fleet")], "New cluster", None));
    viewer.show(Section::Fleet, "New cluster", content)
}

pub async fn page(viewer: Viewer, State(coordinator): State<Shared>, Path(name): Path<String>) -> Response {
    let found = viewer.require_admin().and(coordinator.overview(&name).await);
    let link = format!("/clusters/{name}");
    let content = found.map(|_| editor(&[("/", "Fleet"), (&link, &name)], "Edit spec", Some(&name)));
    viewer.show(Section::Fleet, "Edit spec", content)
}

fn editor(trail: &[(&str, &str)], title: &str, cluster: Option<&str>) -> Markup {
    html! {
        (heading(trail, html! { (title) }, html! {}))
        form id="editor" class="editor" data-cluster=[cluster] {
            section class="card" {
                h2 { label for="spec" { "Spec" } }
                textarea id="spec" spellcheck="false" autocapitalize="none" wrap="off" readonly[cluster.is_some()] {
                    @if cluster.is_none() { (FIRST_SPEC) }
                }
                p class="faint" {
                    @if cluster.is_some() {
                        "Files that it names stay as they were last applied. If you keep this spec in a file, change that too."
                    } @else {
                        "A spec that names local files needs " code { "muster apply" } "."
                    }
                }
            }
            section class="card" {
                div class="heading" {
                    h2 { "What would change" }
                    div class="actions" {
                        button disabled { "Review" }
                        button id="apply" type="button" class="primary" disabled { "Apply" }
                    }
                }
                div id="review" aria-live="polite" { p class="faint" { "Nothing is applied before you have reviewed it." } }
            }
        }
    }
}
