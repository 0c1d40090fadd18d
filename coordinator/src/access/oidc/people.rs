//! Who the provider says someone is, and whom a flag names.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use muster_common::text::printable;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::id_token::texts;

#[derive(Debug, Serialize, Deserialize)]
pub struct Person {
    pub issuer: String,
    pub subject: String,
    /// Only one that the provider has verified: many let anyone type any address.
    email: Option<String>,
    groups: Vec<String>,
}

impl Person {
    pub(super) fn of(claims: &Value, groups_claim: &str) -> Result<Self> {
        let text = |name: &str| claims[name].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        // Some providers write it as text.
        let verified = claims["email_verified"] == true || claims["email_verified"] == "true";
        Ok(Self {
            issuer: text("iss").context("the ID token names no issuer")?,
            subject: text("sub").context("the ID token names no subject")?,
            email: text("email").filter(|email| verified && email.contains('@')),
            groups: texts(&claims[groups_claim]).into_iter().map(str::to_owned).collect(),
        })
    }

    /// For events and the page.
    pub fn name(&self) -> String {
        printable(&self.email.clone().unwrap_or_else(|| format!("oidc:{}", self.subject)), 128)
    }
}

impl fmt::Display for Person {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lack = if self.email.is_none() { "no verified e-mail address; " } else { "" };
        write!(f, "{} ({lack}groups: [{}])", self.name(), printable(&self.groups.join(", "), 300))
    }
}

#[derive(Debug, Clone)]
pub(super) enum Grantee {
    Email(String),
    Group(String),
}

impl Grantee {
    pub fn includes(&self, person: &Person) -> bool {
        match self {
            Self::Email(email) => person.email.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(email)),
            Self::Group(group) => person.groups.contains(group),
        }
    }
}

impl FromStr for Grantee {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let is_address =
            text.split_once('@').is_some_and(|(user, host)| !user.is_empty() && !host.is_empty());
        match text.strip_prefix("group:") {
            Some(group) if !group.is_empty() => Ok(Self::Group(group.to_owned())),
            None if is_address && !text.contains(['*', ' ']) => Ok(Self::Email(text.to_owned())),
            _ => Err("expected one whole e-mail address, or group:NAME"),
        }
    }
}
