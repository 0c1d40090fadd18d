//! Taking a snapshot of the cluster's datastore, and starting from one.

mod archive;
mod hooks;
mod restore;
mod scratch;
mod sqlite;
mod take;

pub use hooks::finish_interrupted;
use muster_common::distro::Role;
use muster_common::wire::{DatastoreKind, Settings};
pub use restore::restore;
pub use take::{take, tidy};

/// The names in a snapshot's archive, which are those of k0s's own backups.
const ETCD_FILE: &str = "etcd-snapshot.db";
const SQLITE_FILE: &str = "kine-state-backup.db";
const SQLITE_LOG_FILE: &str = "kine-state-backup.db-wal";

fn datastore(role: Role, settings: &Settings) -> DatastoreKind {
    match role {
        _ if settings.has_external_datastore() => DatastoreKind::External,
        Role::Single => DatastoreKind::Sqlite,
        _ => DatastoreKind::Etcd,
    }
}
