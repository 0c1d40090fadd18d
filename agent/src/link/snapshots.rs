//! Snapshots, to the coordinator and back.

use std::path::Path;
use std::time::Duration;

use hyper::Method;
use muster_common::digest::Sha256;
use muster_common::ids::BackupId;
use muster_common::wire::Reason;

use super::Link;
use super::session::Session;
use super::trouble::Trouble;
use crate::net::{Partial, Request};

/// The coordinator answers once the backup is in its store and has been read back.
const UNTIL_STORED: Duration = Duration::from_secs(1800);
/// It may have to ask its store first.
const UNTIL_SENT: Duration = Duration::from_secs(90);

impl Link {
    pub async fn send_snapshot(&self, backup: &BackupId, file: Option<&Path>) -> Result<(), Reason> {
        let route = backup.snapshot_route();
        let request = match file {
            Some(file) => Request::put_file(route, file),
            None => Request::new(Method::PUT, route),
        };
        Session::new(self)
            .send(&request.within(UNTIL_STORED))
            .await
            .map(drop)
            .map_err(|trouble| trouble.reason())
    }

    /// `target` gets its name only once its digest has been checked.
    pub async fn fetch_snapshot(
        &self,
        backup: &BackupId,
        sha256: Sha256,
        target: &Path,
    ) -> Result<(), Reason> {
        let transfer = async {
            let (mut partial, mut session) = (Partial::open(target).await?, Session::new(self));
            partial
                .append(session.begin(&Request::get(backup.snapshot_route()).within(UNTIL_SENT)).await?)
                .await?;
            Ok(partial.finish(sha256).await?)
        };
        transfer.await.map_err(|trouble: Trouble| trouble.reason())
    }
}
