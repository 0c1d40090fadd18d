//! `login`, and learning a coordinator's CA from a token alone.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use muster_common::digest::Sha256;
use muster_common::endpoint::CoordinatorUrl;
use muster_common::secret::Secret;
use reqwest::StatusCode;

use super::client::Client;
use super::credentials::{Credentials, login_file, parse_ca, variable};
use super::output;
use crate::data_dir::SHORTEST_TOKEN;
use crate::files;
use crate::fleet::ClusterStatus;
use crate::pki::introduction::{self, Answer, Question};

const LARGEST_ANSWER: u64 = 1024;

#[derive(clap::Args)]
#[command(after_help = "The token is read from MUSTER_TOKEN, else from standard input.")]
pub struct Login {
    /// Such as https://muster.example.com:7543
    url: CoordinatorUrl,
    /// The sha256:… that `muster serve` prints, or the path of its ca.crt [default: the CA that the
    /// coordinator names, once it has proved that it knows the token]
    #[arg(long, env = "MUSTER_CA")]
    ca: Option<String>,
}

impl Login {
    pub async fn run(self) -> Result<()> {
        let ca = self.ca.as_deref().map(parse_ca).transpose().context("--ca")?;
        let token = variable("MUSTER_TOKEN")
            .map_or_else(|| output::ask_secret("Token: "), |token| Ok(Secret::new(token)))?;
        ensure!(
            !token.expose().is_empty(),
            "no token was given; it is in admin.token in the coordinator's data folder"
        );
        let ca = match ca {
            Some(ca) => ca,
            None => learn_ca(&self.url, &token).await?,
        };
        let credentials = Credentials { url: self.url, ca, token };
        Client::with(credentials.clone())?.get::<Vec<ClusterStatus>>(&["clusters"], None).await?;
        let path = login_file()?;
        files::create_private_dir(files::folder_of(&path))?;
        files::write_private(&path, serde_json::to_vec_pretty(&credentials)?)?;
        eprintln!("Its CA is sha256:{ca}");
        output::line(format!("logged in to {}; the token is kept in {}", credentials.url, path.display()))
    }
}

/// Whoever answers is not yet trusted, so it is sent no secret and none of its text is shown.
pub(super) async fn learn_ca(url: &CoordinatorUrl, token: &Secret) -> Result<Sha256> {
    const PIN_IT: &str = "give its CA with MUSTER_CA or `muster login --ca`";
    // The question lets an impostor try guesses at the token.
    ensure!(
        token.expose().len() >= SHORTEST_TOKEN,
        "a token of fewer than {SHORTEST_TOKEN} characters cannot identify a coordinator; {PIN_IT}"
    );
    let digest = Sha256::of(token.expose());
    let mut http = reqwest::Client::builder()
        .tls_danger_accept_invalid_certs(true)
        .redirect(reqwest::redirect::Policy::none())
        .timeout(Duration::from_secs(20));
    if url.0.is_loopback() {
        http = http.no_proxy();
    }
    let request = http.build()?.post(format!("{url}{}", introduction::ROUTE)).json(&Question::of(digest));
    let response = request.send().await.map_err(|error| {
        anyhow!("cannot reach the coordinator at {url}: {}", anyhow!(error.without_url()).root_cause())
    })?;
    ensure!(
        response.status() != StatusCode::UNAUTHORIZED,
        "the token is wrong, or {url} is another coordinator"
    );
    let answer = match response.content_length() {
        Some(..=LARGEST_ANSWER) => response.json::<Answer>().await.ok(),
        _ => None,
    };
    answer.and_then(|answer| answer.verified(digest)).with_context(|| {
        format!("{url} did not prove that it knows the token, which was not sent; if it is an earlier muster, {PIN_IT}")
    })
}
