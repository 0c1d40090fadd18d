//! Backups in an S3-compatible store. Its URLs are signed, so no message may quote one.

use std::fmt;
use std::fs::File;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::TryStreamExt;
use muster_common::text::printable;
use reqwest::{Body, Client, RequestBuilder, Response, StatusCode, Url, header, redirect};
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Credentials, S3Action, UrlStyle};
use tokio_util::io::{ReaderStream, StreamReader};

use super::{Reader, STALL_LIMIT};

/// Only a request's start must fall within it. It is long for the sake of clocks that differ.
const SIGNED_FOR: Duration = Duration::from_secs(900);
/// In bytes a second. An upload is given as long as it would take at this rate.
const SLOWEST_UPLOAD: u64 = 100_000;

pub(super) struct Bucket {
    bucket: rusty_s3::Bucket,
    /// Empty, or with a `/` at its end.
    prefix: String,
    credentials: Credentials,
}

fn from_environment(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

impl Bucket {
    /// `path` is `BUCKET` or `BUCKET/PREFIX`.
    pub fn new(path: &str, endpoint: Option<String>, region: Option<String>) -> Result<Self> {
        let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
        ensure!(
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)),
            "--backup-store needs a bucket's name after s3://, and takes no credentials"
        );
        let parts: Vec<_> = prefix.split('/').filter(|part| !part.is_empty()).collect();
        ensure!(
            !parts.iter().any(|part| [".", ".."].contains(part)),
            "a bucket's prefix cannot hold . or .."
        );
        let given = |value: Option<String>| value.filter(|value| !value.is_empty());
        let region = given(region).or_else(|| from_environment(&["AWS_REGION", "AWS_DEFAULT_REGION"]));
        let region = region.unwrap_or_else(|| "us-east-1".to_owned());
        let endpoint =
            given(endpoint).or_else(|| from_environment(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]));
        // Amazon's certificate does not cover a bucket with a dot in its name.
        let style =
            if endpoint.is_some() || name.contains('.') { UrlStyle::Path } else { UrlStyle::VirtualHost };
        let endpoint = endpoint.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));
        let endpoint = Url::parse(&format!("{}/", endpoint.trim_end_matches('/'))).ok();
        let bucket = (endpoint.filter(|url| url.username().is_empty() && url.password().is_none()))
            .and_then(|url| rusty_s3::Bucket::new(url, style, name.to_owned(), region).ok())
            .context("--backup-endpoint is a URL such as https://s3.example.com, without credentials")?;
        let variable =
            |name| from_environment(&[name]).with_context(|| format!("an s3:// store needs {name}"));
        let (key, secret) = (variable("AWS_ACCESS_KEY_ID")?, variable("AWS_SECRET_ACCESS_KEY")?);
        let credentials = match from_environment(&["AWS_SESSION_TOKEN"]) {
            Some(token) => Credentials::new_with_token(key, secret, token),
            None => Credentials::new(key, secret),
        };
        Ok(Self { bucket, prefix: parts.iter().map(|part| format!("{part}/")).collect(), credentials })
    }

    /// `patience` is how long the answer may take to begin, and then to go on.
    fn client(patience: Duration) -> Result<Client> {
        let client = Client::builder().connect_timeout(Duration::from_secs(10)).read_timeout(patience);
        client.redirect(redirect::Policy::none()).build().context("cannot set up HTTPS")
    }

    pub async fn put(&self, key: &str, file: File) -> Result<()> {
        let (key, size) = (format!("{}{key}", self.prefix), file.metadata()?.len());
        let url = self.bucket.put_object(Some(&self.credentials), &key).sign(SIGNED_FOR);
        let body = Body::wrap_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10));
        let client = Self::client(STALL_LIMIT + Duration::from_secs(size / SLOWEST_UPLOAD))?;
        let answer = send(client.put(url).header(header::CONTENT_LENGTH, size).body(body)).await?;
        answer.context("it answered 404 Not Found").map(drop)
    }

    pub async fn get(&self, key: &str) -> Result<Option<Reader>> {
        let key = format!("{}{key}", self.prefix);
        let url = self.bucket.get_object(Some(&self.credentials), &key).sign(SIGNED_FOR);
        Ok(send(Self::client(STALL_LIMIT)?.get(url)).await?.map(|response| {
            let chunks = response.bytes_stream().map_err(|error| std::io::Error::other(error.without_url()));
            Box::new(StreamReader::new(Box::pin(chunks))) as Reader
        }))
    }

    pub async fn list(&self, below: Option<&str>) -> Result<Vec<String>> {
        let prefix = below.map_or(self.prefix.clone(), |folder| format!("{}{folder}/", self.prefix));
        let (client, mut keys, mut next) = (Self::client(STALL_LIMIT)?, Vec::new(), None::<String>);
        loop {
            let mut action = self.bucket.list_objects_v2(Some(&self.credentials));
            action.with_prefix(prefix.clone());
            // Keys are then as they were written.
            action.query_mut().remove("encoding-type");
            if let Some(token) = next {
                action.with_continuation_token(token);
            }
            let answer =
                send(client.get(action.sign(SIGNED_FOR))).await?.context("it answered 404 Not Found")?;
            let text = answer.text().await.map_err(reqwest::Error::without_url)?;
            let page = ListObjectsV2::parse_response(&text).map_err(|_| anyhow!("its answer is not S3's"))?;
            keys.extend(
                page.contents.iter().filter_map(|o| Some(o.key.strip_prefix(&self.prefix)?.to_owned())),
            );
            next = page.next_continuation_token.filter(|token| !token.is_empty());
            if next.is_none() {
                return Ok(keys);
            }
        }
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        let key = format!("{}{key}", self.prefix);
        let url = self.bucket.delete_object(Some(&self.credentials), &key).sign(SIGNED_FOR);
        send(Self::client(STALL_LIMIT)?.delete(url)).await.map(drop)
    }
}

/// `None` if the bucket has no such object.
async fn send(request: RequestBuilder) -> Result<Option<Response>> {
    let response =
        request.send().await.map_err(|error| anyhow!("{}", anyhow!(error.without_url()).root_cause()))?;
    let status = response.status();
    if status.is_success() {
        return Ok(Some(response));
    }
    // The rest of the text may repeat the request's signature and token.
    let text = response.text().await.unwrap_or_default();
    let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    match code.map(|(code, _)| code) {
        None | Some("NoSuchKey") if status == StatusCode::NOT_FOUND => Ok(None),
        None => bail!("it answered {status}"),
        Some(code) => bail!("it answered {status} ({})", printable(code, 60)),
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("s3://{}/{}", self.bucket.name(), self.prefix).trim_end_matches('/'))
    }
}
