//! What surrounds every page, and who is looking at it.

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use super::{Shared, login};
use crate::access::{Role, Visitor};
use crate::error::{Error, Result};

/// Someone who is signed in. Anyone else gets the login form in the page's place, and so stays at its URL.
pub struct Viewer(pub Visitor);

impl FromRequestParts<Shared> for Viewer {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, coordinator: &Shared) -> Result<Self, Response> {
        match coordinator.visitor(&parts.headers).await {
            Ok(Some(visitor)) => Ok(Self(visitor)),
            Ok(None) => Err(login::in_place_of(parts, coordinator)),
            Err(error) => Err(error.into_response()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Fleet,
    Events,
    Access,
}

impl Viewer {
    pub fn is_admin(&self) -> bool {
        self.0.role == Role::Admin
    }

    pub fn require_admin(&self) -> Result<()> {
        if self.is_admin() {
            return Ok(());
        }
        Err(Error::Forbidden(format!("this page is for admins, and {} may only read", self.0.name)))
    }

    pub fn show(&self, section: Section, title: &str, content: Result<Markup>) -> Response {
        let (status, content) = match content {
            Ok(content) => (StatusCode::OK, content),
            Err(error) => failure(error),
        };
        let link = |to: Section, href: &str, text: &str| {
            html! { a href=(href) aria-current=[(to == section).then_some("page")] { (text) } }
        };
        let body = html! {
            a class="skip" href="#content" { "Skip to the content" }
            header class="top" {
                a class="brand" href="/" { img src="/assets/icon.svg" alt=""; "muster" }
                nav aria-label="Main" {
                    (link(Section::Fleet, "/", "Fleet"))
                    (link(Section::Events, "/events", "Events"))
                    @if self.is_admin() { (link(Section::Access, "/access", "Access")) }
                }
                span class="who" { (self.0.name) @if !self.is_admin() { " (read-only)" } }
                button class="quiet" data-method="DELETE" data-path="session" data-then="/" { "Sign out" }
            }
            p id="stale" class="stale" role="status" hidden { "The coordinator does not answer. This page may be out of date." }
            main id="content" tabindex="-1" data-csrf=(self.0.csrf.expose()) { (content) }
            dialog id="question" aria-labelledby="question-text" {
                form method="dialog" {
                    p id="question-text" {}
                    div class="actions" {
                        button value="" { "Cancel" }
                        button id="question-yes" class="primary" value="yes" { "Go ahead" }
                    }
                }
            }
        };
        document(status, title, body)
    }
}

pub fn document(status: StatusCode, title: &str, body: Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · muster" }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/base.css";
                link rel="stylesheet" href="/assets/pages.css";
                script type="module" src="/assets/main.js" {}
            }
            body {
                noscript { p class="stale" { "These pages need JavaScript. The muster command does all that they do." } }
                (body)
                div id="notices" class="notices" role="status" {}
            }
        }
    };
    (status, Html(page.into_string())).into_response()
}

fn failure(error: Error) -> (StatusCode, Markup) {
    let message = match &error {
        Error::Refused(refusal) | Error::TooOften(refusal, _) => refusal.message.clone(),
        Error::Forbidden(message) => message.clone(),
        Error::Internal(error) => crate::error::own_trouble(error).message,
    };
    let content = html! {
        section id="failure" class="card blank" data-live {
            h1 { "Nothing to show" }
            p class="sentence" { (message) }
            a class="button" href="/" { "Back to the fleet" }
        }
    };
    (error.into_response().status(), content)
}
