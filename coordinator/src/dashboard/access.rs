//! The API tokens of people and programs.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};

use super::Shared;
use super::frame::{Section, Viewer};
use super::parts::{column_heads, heading, lifetimes, when};
use crate::access::Role;
use crate::error::Result;

pub async fn page(viewer: Viewer, State(coordinator): State<Shared>) -> Response {
    viewer.show(Section::Access, "Access", content(&viewer, &coordinator).await)
}

async fn content(viewer: &Viewer, coordinator: &Shared) -> Result<Markup> {
    viewer.require_admin()?;
    let tokens = coordinator.api_tokens().await?;
    Ok(html! {
        (heading(&[], html! { "Access" }, html! {}))
        section class="card" {
            h2 { "API tokens" }
            p class="faint" { "Each works for these pages, the CLI and the API. A read-only one changes nothing, and gets no secret." }
            div id="api-tokens" data-live {
                @if !tokens.is_empty() {
                    table {
                        (column_heads(&["Name", "Role", "Made", "Expires", ""]))
                        tbody {
                            @for token in &tokens {
                                tr id={ "api-token-" (token.name) } {
                                    td class="name" { (token.name) }
                                    td { (token.role.as_str()) }
                                    td data-label="Made" { (when(token.created_at)) }
                                    td data-label="Expires" { @if let Some(at) = token.expires_at { (when(at)) } @else { "never" } }
                                    td class="end" {
                                        button class="danger" data-method="DELETE" data-path={ "api-tokens/" (token.name) }
                                            data-question={ "Revoke " (token.name) "? Whoever signed in with it is signed out." }
                                            data-done="The token is revoked." { "Revoke" }
                                    }
                                }
                            }
                        }
                    }
                }
            }
            form class="fields" data-form="api-token" {
                label { "Name" input name="name" required autocapitalize="none"; }
                label { "Role" select name="role" { @for role in [Role::ReadOnly, Role::Admin] { option { (role.as_str()) } } } }
                label { "Expires after" (lifetimes()) }
                button class="primary" disabled { "Create token" }
                p class="problem" role="alert" {}
                output {}
            }
        }
    })
}
