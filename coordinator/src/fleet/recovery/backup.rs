//! Gathers what the coordinator's own backup holds.

use std::collections::BTreeSet;
use std::path::PathBuf;

use muster_common::digest::Sha256;
use muster_common::distro::Arch;
use muster_common::timestamp::Timestamp;

use crate::error::Result;
use crate::fleet::Coordinator;
use crate::server::archive::{Contents, Manifest, Origin, Shelved};
use crate::store::{Event, EventKind};

impl Coordinator {
    /// With the folder that holds its shelved files. `with_cache` adds what could be downloaded again.
    pub async fn back_up(&self, with_cache: bool, operator: &str) -> Result<(Contents, PathBuf)> {
        let data_dir = &self.equipment.data_dir;
        let message = format!("{operator} took a backup of the coordinator, with its keys");
        self.record(Event::new(EventKind::CoordinatorBackedUp, message)).await?;

        let (mut session, taken_at) = (self.store().freeze().await?, Timestamp::now());
        let (store, clusters) = (session.snapshot().await?, session.clusters().await?);
        let (mut files, mut left_out) = (BTreeSet::new(), BTreeSet::new());
        let (agents, artifacts) = (&self.equipment.agent_shelf, &self.equipment.artifacts);
        for cluster in &clusters {
            for token in session.tokens(cluster.id()).await?.iter().filter(|token| !token.revoked) {
                let script = session.user_data(&token.id).await?.script;
                let words = script.expose().split(|c: char| !c.is_ascii_hexdigit());
                let digests = words.filter_map(|word| word.parse::<Sha256>().ok());
                files.extend(digests.filter(|digest| agents.has(*digest)).map(Shelved::Agent));
            }
            for remote in cluster.spec().remotes().iter().filter(|remote| artifacts.has(remote.sha256)) {
                if with_cache || remote.url.is_none() {
                    files.insert(Shelved::Artifact(remote.sha256));
                } else {
                    left_out.insert("files that specs name by URL, which are downloaded again".to_owned());
                }
            }
            let version = &cluster.blueprint().version;
            for arch in Arch::ALL {
                match session.artifact(version, *arch).await?.filter(|binary| artifacts.holds(*binary)) {
                    Some(binary) if with_cache => _ = files.insert(Shelved::Artifact(binary.sha256)),
                    Some(_) => {
                        left_out.insert(format!(
                            "the binary of {version} for {arch}, which is downloaded again or needs `muster artifact add`"
                        ));
                    }
                    None => {}
                }
            }
        }
        // One damaged file would keep the whole backup from being restored.
        for file in files.clone() {
            let (shelf, digest) = match file {
                Shelved::Agent(digest) => (agents, digest),
                Shelved::Artifact(digest) => (artifacts, digest),
            };
            if !self.check_file(shelf, digest).await? {
                files.remove(&file);
                left_out.insert(format!("{}, which was damaged", shelf.path(digest).display()));
            }
        }
        let talos = session.talos_clusters().await?;
        let names = clusters.iter().map(|it| it.name()).chain(talos.iter().map(|it| it.name()));
        let always = ["the clusters' own backups", "the options of `muster serve`"].map(str::to_owned);
        let manifest = Manifest {
            origin: Origin::this_release(),
            taken_at,
            urls: self.equipment.urls.iter().map(ToString::to_string).collect(),
            clusters: names.cloned().collect(),
            files: files.into_iter().collect(),
            left_out: left_out.into_iter().chain(always).collect(),
        };
        let (master_key, admin_token) = (self.store().master_key().text().clone(), data_dir.admin_token()?);
        Ok((Contents { manifest, store, master_key, admin_token }, data_dir.path().to_owned()))
    }
}
