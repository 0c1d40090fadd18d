//! Requests as a browser makes them, with the cookie carried by hand.

use muster_common::pin::{self, Dates};
use reqwest::{Client, RequestBuilder, Response, header, redirect};
use serde_json::{Value, json};

use crate::support::Coordinator;

/// `line` is a method and a path.
pub fn ask(coordinator: &Coordinator, line: &str) -> RequestBuilder {
    let tls = pin::client_config(coordinator.ca(), Dates::Checked).with_no_client_auth();
    let client =
        Client::builder().tls_backend_preconfigured(tls).no_proxy().redirect(redirect::Policy::none());
    let (method, path) = line.split_once(' ').unwrap();
    client.build().unwrap().request(method.parse().unwrap(), coordinator.url() + path)
}

pub async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

/// `NAME=VALUE` of the first cookie that it sets.
pub fn cookie_of(response: &Response) -> String {
    let line = response.headers()[header::SET_COOKIE].to_str().unwrap();
    assert!(line.starts_with("__Host-") && line.contains("; Path=/;"), "{line}");
    assert!(line.ends_with("; Secure; HttpOnly; SameSite=Lax"), "{line}");
    line.split(';').next().unwrap().to_owned()
}

pub struct Browser {
    pub cookie: String,
    pub csrf: String,
}

impl Browser {
    pub async fn signed_in(coordinator: &Coordinator, token: &str) -> Self {
        let login = ask(coordinator, "POST /api/v1/session").json(&json!({"token": token}));
        let response = login.send().await.unwrap().error_for_status().unwrap();
        let cookie = cookie_of(&response);
        Self { cookie, csrf: response.json::<Value>().await.unwrap()["csrf"].as_str().unwrap().to_owned() }
    }

    pub fn ask(&self, coordinator: &Coordinator, line: &str) -> RequestBuilder {
        ask(coordinator, line).header(header::COOKIE, format!("other=1; {}", self.cookie))
    }

    pub async fn is_in(&self, coordinator: &Coordinator) -> bool {
        let status = status(self.ask(coordinator, "GET /api/v1/clusters")).await;
        assert!([200, 401].contains(&status), "{status}");
        status == 200
    }
}

pub async fn new_token(coordinator: &Coordinator, arguments: &str) -> String {
    coordinator.run(&format!("api-token create {arguments}")).await.unwrap().trim().to_owned()
}
