//! The distros' release sites, or a mirror of them.

use anyhow::{Context, anyhow};
use muster_common::digest::Sha256;
use muster_common::distro::{Arch, Distro, Version};
use muster_common::spec::Channel;
use reqwest::{Response, Url, header, redirect};

use super::http::{FetchError, download, get, shown};
use super::{Incoming, Shelf};

const LARGEST_TEXT: usize = 64 << 10;

#[derive(Debug, Clone)]
pub struct Upstream {
    /// Holds `<distro>/<version>/<asset>` and `<distro>/channels/<channel>`.
    pub mirror: Option<Url>,
}

/// The names of a release's binary and of the checksum file that lists it.
fn assets(version: &Version, arch: Arch) -> (String, String) {
    match (version.distro(), arch) {
        (Distro::K0s, _) => (format!("k0s-{version}-{arch}"), "sha256sums.txt".to_owned()),
        (Distro::K3s, Arch::Amd64) => ("k3s".to_owned(), "sha256sum-amd64.txt".to_owned()),
        (Distro::K3s, Arch::Arm64) => ("k3s-arm64".to_owned(), "sha256sum-arm64.txt".to_owned()),
        (Distro::K3s, Arch::Arm) => ("k3s-armhf".to_owned(), "sha256sum-arm.txt".to_owned()),
    }
}

/// Matches the whole name: `k3s` is the start of every name in its file.
fn checksum_of(asset: &str, checksums: &str) -> Option<Sha256> {
    checksums.trim_start_matches('\u{feff}').lines().find_map(|line| {
        let (digest, name) = line.trim().split_once(char::is_whitespace)?;
        (name.trim_start().trim_start_matches('*') == asset).then(|| digest.parse().ok())?
    })
}

impl Upstream {
    fn mirrored(&self, distro: Distro) -> Option<String> {
        self.mirror.as_ref().map(|mirror| format!("{}/{distro}", mirror.as_str().trim_end_matches('/')))
    }

    fn asset_url(&self, version: &Version, asset: &str) -> String {
        let base = self.mirrored(version.distro()).unwrap_or_else(|| match version.distro() {
            Distro::K0s => "https://github.com/k0sproject/k0s/releases/download".to_owned(),
            Distro::K3s => "https://github.com/k3s-io/k3s/releases/download".to_owned(),
        });
        format!("{base}/{}", format!("{version}/{asset}").replace('+', "%2B"))
    }

    fn channel_url(&self, distro: Distro, channel: &Channel) -> String {
        match (self.mirrored(distro), distro) {
            (Some(base), _) => format!("{base}/channels/{channel}"),
            (None, Distro::K0s) => format!("https://docs.k0sproject.io/{channel}.txt"),
            (None, Distro::K3s) => format!("https://update.k3s.io/v1-release/channels/{channel}"),
        }
    }

    /// A channel answers with a line of text, or with a redirect to the release's page.
    pub async fn resolve(&self, distro: Distro, channel: &Channel) -> Result<Version, FetchError> {
        let url = self.channel_url(distro, channel);
        let response = get(
            &url,
            redirect::Policy::custom(|attempt| match version_in(attempt.url().path()) {
                None if attempt.previous().len() < 10 => attempt.follow(),
                _ => attempt.stop(),
            }),
            0,
        );
        let response = response.await?;
        let named = match response.headers().get(header::LOCATION).and_then(|value| value.to_str().ok()) {
            Some(location) => location.to_owned(),
            None => text(response).await?,
        };
        let version = version_in(&named).filter(|version| version.distro() == distro);
        Ok(version.with_context(|| format!("{} does not name a release of {distro}", shown(&url)))?)
    }

    /// Downloads a binary, and fails unless it matches the release's checksum file.
    pub async fn download(
        &self,
        version: &Version,
        arch: Arch,
        shelf: &Shelf,
    ) -> Result<Incoming, FetchError> {
        let (binary, checksums) = assets(version, arch);
        let listing =
            text(get(&self.asset_url(version, &checksums), redirect::Policy::default(), 0).await?).await?;
        let expected =
            checksum_of(&binary, &listing).with_context(|| format!("{checksums} does not list {binary}"))?;
        let incoming = download(&self.asset_url(version, &binary), shelf).await?;
        match incoming.artifact.sha256 {
            found if found == expected => Ok(incoming),
            found => Err(anyhow!("{binary} has the digest {found}, but {checksums} says {expected}").into()),
        }
    }
}

fn version_in(path_or_line: &str) -> Option<Version> {
    let last = path_or_line.trim_start_matches('\u{feff}').rsplit('/').next()?;
    last.replace("%2B", "+").replace("%2b", "+").parse().ok()
}

async fn text(mut response: Response) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        bytes.extend(chunk);
        anyhow::ensure!(bytes.len() <= LARGEST_TEXT, "a file that should be a few lines is far longer");
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upstream_urls_follow_each_distros_naming() {
        let upstream = Upstream { mirror: None };
        let url = |version: &str, arch| {
            let version = version.parse().unwrap();
            upstream.asset_url(&version, &assets(&version, arch).0)
        };
        assert_eq!(
            url("v1.34.3+k3s1", Arch::Arm),
            "https://github.com/k3s-io/k3s/releases/download/v1.34.3%2Bk3s1/k3s-armhf"
        );
        assert_eq!(
            url("1.34.3+k0s.0", Arch::Arm64),
            "https://github.com/k0sproject/k0s/releases/download/v1.34.3%2Bk0s.0/k0s-v1.34.3%2Bk0s.0-arm64"
        );
    }

    #[test]
    fn a_checksum_is_found_by_its_whole_name() {
        let (bundle, binary) = (Sha256::of("bundle"), Sha256::of("binary"));
        let listing = format!("{bundle}  k3s-airgap-images-amd64.tar\r\n{binary} *k3s\r\n");
        assert_eq!(checksum_of("k3s", &listing), Some(binary));
        assert_eq!(checksum_of("k3s-arm64", &listing), None);
    }
}
