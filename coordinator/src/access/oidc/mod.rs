//! Sign-in through an OpenID Connect provider: the code flow, with PKCE.

mod attempt;
mod id_token;
mod people;
mod provider;

use anyhow::ensure;
pub use attempt::Attempt;
use muster_common::secret::Secret;
use muster_common::timestamp::Timestamp;
use muster_common::wire::RefusalCode;
use people::Grantee;
pub use people::Person;
use provider::Provider;
use reqwest::Url;

use super::Role;
use crate::error::{Error, Result};
use crate::fleet::Coordinator;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Offer sign-in through this OpenID Connect provider; register https://HOST:PORT/oidc/callback there
    #[arg(long, env = "MUSTER_OIDC_ISSUER", value_name = "URL", requires = "oidc_client_id")]
    oidc_issuer: Option<String>,
    /// The coordinator's client id at the provider
    #[arg(long, env = "MUSTER_OIDC_CLIENT_ID", value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// Its secret, unless it is a public client; use the variable, to keep it out of the process list
    #[arg(long, env = "MUSTER_OIDC_CLIENT_SECRET", value_name = "SECRET", hide_env_values = true)]
    #[arg(requires = "oidc_issuer", allow_hyphen_values = true, value_parser = secret)]
    oidc_client_secret: Option<Secret>,
    /// An e-mail address or group:NAME that signs in as admin; repeat it for several
    #[arg(long, env = "MUSTER_OIDC_ADMIN", value_name = "WHO", value_delimiter = ',')]
    #[arg(requires = "oidc_issuer")]
    oidc_admin: Vec<Grantee>,
    /// An e-mail address or group:NAME that signs in as read-only; repeat it for several
    #[arg(long, env = "MUSTER_OIDC_READ_ONLY", value_name = "WHO", value_delimiter = ',')]
    #[arg(requires = "oidc_issuer")]
    oidc_read_only: Vec<Grantee>,
    /// A scope to ask for beside openid and email, such as groups; repeat it for several
    #[arg(long, env = "MUSTER_OIDC_SCOPE", value_name = "SCOPE", value_delimiter = ',')]
    oidc_scope: Vec<String>,
    /// The claim of the ID token that lists groups
    #[arg(long, env = "MUSTER_OIDC_GROUPS_CLAIM", value_name = "CLAIM", default_value = "groups")]
    oidc_groups_claim: String,
}

fn secret(text: &str) -> Result<Secret, std::convert::Infallible> {
    Ok(Secret::new(text.trim()))
}

pub struct Oidc {
    provider: Provider,
    scope: String,
    groups_claim: String,
    /// Admins first.
    grants: Vec<(Grantee, Role)>,
}

impl Oidc {
    /// Asks the provider nothing yet: the coordinator must start while that is down.
    pub fn configure(options: Options) -> anyhow::Result<Option<Self>> {
        let Some((issuer, client_id)) = options.oidc_issuer.zip(options.oidc_client_id) else {
            return Ok(None);
        };
        let provider = Provider::new(issuer, client_id, options.oidc_client_secret)?;
        let admins = options.oidc_admin.into_iter().map(|who| (who, Role::Admin));
        let readers = options.oidc_read_only.into_iter().map(|who| (who, Role::ReadOnly));
        let grants: Vec<_> = admins.chain(readers).collect();
        ensure!(!grants.is_empty(), "nobody could sign in by OIDC; give --oidc-admin or --oidc-read-only");
        let scope = options.oidc_scope.iter().fold("openid email".to_owned(), |all, one| all + " " + one);
        Ok(Some(Self { provider, scope, groups_claim: options.oidc_groups_claim, grants }))
    }

    /// Where the browser goes to sign in.
    pub async fn authorization_url(&self, attempt: &Attempt, callback: &str) -> anyhow::Result<Url> {
        let mut url = self.provider.authorization_endpoint().await?;
        url.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &self.provider.client_id)
            .append_pair("redirect_uri", callback)
            .append_pair("scope", &self.scope)
            .append_pair("state", &attempt.state())
            .append_pair("nonce", &attempt.nonce())
            .append_pair("code_challenge", &attempt.challenge())
            .append_pair("code_challenge_method", "S256");
        Ok(url)
    }

    /// Whom the provider gave this code to.
    pub async fn identify(&self, attempt: &Attempt, callback: &str, code: &str) -> anyhow::Result<Person> {
        let token = self.provider.redeem(code, callback, &attempt.verifier()).await?;
        // Fetched each time, so that a new key works at once and a withdrawn one does not.
        let keys = self.provider.keys().await?;
        let expected = id_token::Expected {
            issuer: &self.provider.issuer,
            client_id: &self.provider.client_id,
            nonce: &attempt.nonce(),
            now: Timestamp::now(),
        };
        Person::of(&id_token::verify(token.expose(), &keys, &expected)?, &self.groups_claim)
    }

    pub fn role_of(&self, person: &Person) -> Result<Role> {
        let grant = self.grants.iter().find(|(who, _)| who.includes(person));
        grant.filter(|_| person.issuer == self.provider.issuer).map(|(_, role)| *role).ok_or_else(|| {
            let message = format!("{person} is in neither --oidc-admin nor --oidc-read-only");
            Error::refused(RefusalCode::Unauthorized, message)
        })
    }
}

impl Coordinator {
    pub fn offers_oidc(&self) -> bool {
        self.equipment.oidc.is_some()
    }

    pub fn oidc(&self) -> Result<&Oidc> {
        (self.equipment.oidc.as_ref())
            .ok_or_else(|| Error::not_found("this coordinator was started without --oidc-issuer"))
    }
}
