//! The real `muster` binary on loopback, driven by its CLI and by simulated agents.
//!
//! With `MUSTER_TEST_POSTGRES` set to a server's URL, every test runs on PostgreSQL instead of SQLite.

mod access;
mod artifacts;
mod backups;
mod bootstrap;
mod capacity;
mod changes;
mod cloud;
mod downloads;
mod editing;
mod enrollment;
mod expiry;
mod formats;
mod image;
mod import;
mod limits;
mod login;
mod logs;
mod manual;
mod monitoring;
mod overview;
mod peers;
mod policy;
mod ports;
mod recovery;
mod released;
mod relocation;
mod rollouts;
mod rotation;
mod secrets;
mod specs;
mod startup;
mod store;
mod support;
mod talos;
mod tunnel;
mod user_data;
