//! The `host:` section: volumes, files and commands.

pub mod files;
pub mod scripts;
pub mod volumes;

mod device;
mod fstab;
mod verdict;
