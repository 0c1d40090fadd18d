//! `user-data`: asks for it, and puts it where it is wanted.

use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::read::MultiGzDecoder;
use muster_common::distro::Arch;
use muster_common::secret::Secret;
use muster_common::spec::{LARGEST_SPEC, SpecText};
use muster_common::text;
use serde_json::json;

use super::{PoolPath, TokenChoice};
use crate::cli::client::Client;
use crate::cli::output;
use crate::files::{check_destination, create_private_dir, write_private};
use crate::fleet::{UserDataReply, UserDataRequest};
use crate::user_data::{Format, Platform, iso};

#[derive(clap::Args)]
pub struct UserData {
    /// The pool that its machines join
    #[arg(value_name = "CLUSTER/POOL")]
    pool: PoolPath,
    /// What the machine, or its platform, takes
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    #[command(flatten)]
    token: TokenChoice,
    /// Join it to your own cloud-config, script or MIME file, or to your Ignition config; - is stdin
    #[arg(long, value_name = "FILE")]
    merge: Option<PathBuf>,
    /// Put the agent itself in. That takes about 8 MB, which a NoCloud seed or an Ignition file has, and no cloud
    #[arg(long)]
    embed_agent: bool,
    /// The embedded agent's architecture: amd64, arm64 or arm [default: amd64, or the only one there is]
    #[arg(long, requires = "embed_agent")]
    arch: Option<Arch>,
    /// Refuse user-data that this platform would not take
    #[arg(long, value_enum, ignore_case = true)]
    platform: Option<Platform>,
    /// Write to this file, which only you can read. For nocloud: a folder, or FILE.iso
    #[arg(long, value_name = "PATH")]
    out: Option<PathBuf>,
    /// With json, print one object of strings, as OpenTofu's `external` data source reads it
    #[arg(short = 'o', long = "output", value_name = "FORM", ignore_case = true, conflicts_with = "out")]
    form: Option<Form>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Form {
    Text,
    Json,
}

enum Destination {
    Text,
    Json,
    File(PathBuf),
    SeedFolder(PathBuf),
    /// Without a path, standard output.
    Iso(Option<PathBuf>),
}

impl UserData {
    pub async fn run(self) -> Result<()> {
        let destination = self.destination()?;
        let request = UserDataRequest {
            format: self.format,
            merge: self.merge.as_deref().map(read_other_user_data).transpose()?,
            embed_agent: self.embed_agent,
            arch: self.arch,
            platform: self.platform,
            ..self.token.into_request()?
        };
        let reply: UserDataReply = Client::connect()?.post(&self.pool.route("user-data"), &request).await?;
        reply.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        destination.deliver(&reply)
    }

    /// Settled before the request, which may revoke a name's earlier token.
    fn destination(&self) -> Result<Destination> {
        let is_iso = |path: &Path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("iso"));
        let is_seed = self.format == Format::Nocloud;
        let destination = match self.out.clone().filter(|path| path != Path::new("-")) {
            _ if matches!(self.form, Some(Form::Json)) => Destination::Json,
            None if is_seed => Destination::Iso(None),
            None => Destination::Text,
            Some(path) if is_iso(&path) => {
                ensure!(is_seed, "an ISO needs --format nocloud");
                Destination::Iso(Some(path))
            }
            Some(path) if is_seed => Destination::SeedFolder(path),
            Some(path) => Destination::File(path),
        };
        match (&destination, self.platform) {
            (Destination::Iso(_), Some(platform)) => {
                bail!(
                    "an ISO is a binary disk image, and {platform} takes none as user-data; leave out --format nocloud"
                )
            }
            (Destination::Iso(None), _) if io::stdout().is_terminal() => {
                bail!("a NoCloud seed is not for a terminal; add --out FOLDER or --out FILE.iso")
            }
            (Destination::File(path) | Destination::Iso(Some(path)), _) => self.check_file(path)?,
            (Destination::SeedFolder(folder), _) if folder.exists() => {
                let name = folder.display();
                ensure!(folder.is_dir(), "{name} is a file; a NoCloud seed needs a folder, or FILE.iso");
                self.check_file(&folder.join("user-data"))?;
            }
            _ => {}
        }
        Ok(destination)
    }

    fn check_file(&self, path: &Path) -> Result<()> {
        check_destination(path)?;
        let (name, Ok(existing)) = (path.display(), path.canonicalize()) else { return Ok(()) };
        let merged = self.merge.as_ref().and_then(|merged| merged.canonicalize().ok());
        ensure!(merged != Some(existing), "{name} is the file to merge, and would be lost; write to another");
        Ok(())
    }
}

impl Destination {
    fn deliver(self, reply: &UserDataReply) -> Result<()> {
        let user_data = reply.user_data.expose();
        let seed = || -> Result<_> {
            let meta_data = reply.meta_data.as_deref().context("this pool has no NoCloud seed")?;
            Ok([("meta-data", meta_data.as_bytes()), ("user-data", user_data.as_bytes())])
        };
        match self {
            Self::Text => output::text(user_data),
            Self::Json => {
                let token_id = reply.token_id.as_ref().map_or("", |id| id.as_str());
                let mut object = json!({ "userData": user_data, "tokenId": token_id });
                if let Some(meta_data) = &reply.meta_data {
                    object["metaData"] = json!(meta_data);
                }
                output::line(object)
            }
            Self::File(path) => write_private(&path, user_data),
            Self::SeedFolder(folder) => {
                create_private_dir(&folder)?;
                seed()?.into_iter().try_for_each(|(name, bytes)| write_private(&folder.join(name), bytes))
            }
            Self::Iso(Some(path)) => write_private(&path, iso::seed(&seed()?)),
            Self::Iso(None) => {
                let (image, mut stdout) = (iso::seed(&seed()?), io::stdout().lock());
                stdout
                    .write_all(&image)
                    .and_then(|()| stdout.flush())
                    .context("cannot write to standard output")
            }
        }
    }
}

fn read_other_user_data(path: &Path) -> Result<Secret> {
    let SpecText { name, mut bytes, .. } = SpecText::read(path)?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        let packed = std::mem::take(&mut bytes);
        let unpacked = MultiGzDecoder::new(&packed[..]).take(LARGEST_SPEC as u64 + 1).read_to_end(&mut bytes);
        unpacked.with_context(|| format!("cannot unpack {name}"))?;
    }
    ensure!(bytes.len() <= LARGEST_SPEC, "{name} is over {} MiB, the most to merge", LARGEST_SPEC >> 20);
    text::decode(&bytes).map(Secret::new).map_err(|(line, cause)| anyhow!("{name}:{line}: {cause}"))
}
