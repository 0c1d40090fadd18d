//! An operator's own certificate, which browsers are shown in place of the one from our CA.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use muster_common::digest::Sha256;
use muster_common::pin::crypto_provider;
use muster_common::text;
use muster_common::wire::AGENT_SERVER_NAME;
use rustls::ServerConfig;
use rustls::client::verify_server_name;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ClientHello, ParsedCertificate};
use x509_parser::extensions::GeneralName;

use crate::tunnel;

const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Options {
    /// Show browsers this certificate, in PEM with its chain; agents and the CLI keep the pinned CA
    #[arg(long, env = "MUSTER_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, env = "MUSTER_TLS_KEY", value_name = "FILE", requires = "tls_cert", hide_env_values = true)]
    tls_key: Option<PathBuf>,
}

pub struct OwnCertificate {
    files: Files,
    watch: Mutex<Watch>,
}

struct Files {
    certificate: PathBuf,
    key: PathBuf,
}

struct Watch {
    looked: Instant,
    loaded: Loaded,
    /// So that each trouble is logged once.
    trouble: Option<String>,
}

#[derive(Clone)]
struct Loaded {
    /// Of both files.
    digest: Sha256,
    leaf: CertificateDer<'static>,
    config: Arc<ServerConfig>,
}

impl OwnCertificate {
    pub fn open(options: Options) -> Result<Option<Self>> {
        let Some((certificate, key)) = options.tls_cert.zip(options.tls_key) else { return Ok(None) };
        let files = Files { certificate, key };
        let watch = Watch { looked: Instant::now(), loaded: files.load(None)?, trouble: None };
        Ok(Some(Self { files, watch: Mutex::new(watch) }))
    }

    /// `None` for a client that is to see our own CA.
    pub fn config_for(&self, hello: &ClientHello) -> Option<Arc<ServerConfig>> {
        // Every browser offers ALPN. No release of the CLI does, so it keeps its pin under the same name.
        let name = hello.server_name().filter(|_| hello.alpn().is_some())?;
        if [AGENT_SERVER_NAME, tunnel::SERVER_NAME].contains(&name) {
            return None;
        }
        let Loaded { leaf, config, .. } = self.current();
        verify_server_name(&ParsedCertificate::try_from(&leaf).ok()?, &ServerName::try_from(name).ok()?)
            .ok()?;
        Some(config)
    }

    fn current(&self) -> Loaded {
        let mut watch = self.watch.lock().expect("no holder panics");
        if watch.looked.elapsed() >= LOOK_EVERY {
            watch.looked = Instant::now();
            // A renewal writes two files, so for a moment they do not match.
            match self.files.load(Some(&watch.loaded)) {
                Ok(loaded) => (watch.loaded, watch.trouble) = (loaded, None),
                Err(error) => {
                    let trouble = format!("{error:#}");
                    if watch.trouble.as_ref() != Some(&trouble) {
                        tracing::warn!("browsers still get the earlier certificate: {trouble}");
                    }
                    watch.trouble = Some(trouble);
                }
            }
        }
        watch.loaded.clone()
    }
}

impl Files {
    fn load(&self, known: Option<&Loaded>) -> Result<Loaded> {
        // By the flag's name, since what was given in place of a path may be the key itself.
        let read = |path: &Path, flag: &str| {
            let bytes = std::fs::read(path).with_context(|| format!("cannot read the file of {flag}"))?;
            // What is no text may still have PEM in it, or gets the error for a file without.
            anyhow::Ok(text::decode(&bytes).map_or(bytes, String::into_bytes))
        };
        let (chain, key) = (read(&self.certificate, "--tls-cert")?, read(&self.key, "--tls-key")?);
        let digest = Sha256::of([&chain[..], &key[..]].concat());
        if let Some(known) = known.filter(|known| known.digest == digest) {
            return Ok(known.clone());
        }
        let (file, key_file) = (self.certificate.display(), self.key.display());
        let no_certificate = || anyhow!("{file} holds no certificate in PEM");
        let chain = CertificateDer::pem_slice_iter(&chain).collect::<Result<Vec<_>, _>>();
        let chain = chain.map_err(|_| no_certificate())?;
        let leaf = chain.first().ok_or_else(no_certificate)?.clone();
        let key = PrivateKeyDer::from_pem_slice(&key)
            .map_err(|_| anyhow!("{key_file} holds no private key in PEM, or one with a passphrase"))?;
        let config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .with_context(|| format!("{key_file} is not a usable key for the first certificate in {file}"))?;

        let (_, parsed) = x509_parser::parse_x509_certificate(&leaf).map_err(|_| no_certificate())?;
        let alternatives = parsed.subject_alternative_name().ok().flatten();
        let names: Vec<&str> = (alternatives.iter().flat_map(|names| &names.value.general_names))
            .filter_map(|name| if let GeneralName::DNSName(name) = name { Some(*name) } else { None })
            .collect();
        ensure!(!names.is_empty(), "{file} has no DNS name among its subject alternative names");
        let (names, validity) = (names.join(", "), parsed.validity());
        tracing::info!("browsers get {file} for {names}, until {}", validity.not_after);
        if !validity.is_valid() {
            // No reason to keep the agents out.
            tracing::warn!("{file} has expired or is not yet valid");
        }
        Ok(Loaded { digest, leaf: leaf.clone(), config: Arc::new(config) })
    }
}
