//! To a raw disk and back, with qemu-img.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::tool::QEMU_IMG;

/// How the image was packed.
pub struct Qcow2 {
    options: String,
    compressed: bool,
}

impl Qcow2 {
    /// Refuses an image that is more than its disk's content, since the rest would be lost.
    pub fn unpack(workshop: &Path, image: &str, raw: &str) -> Result<Self> {
        let ask = |question| -> Result<Value> {
            let answer = QEMU_IMG.run(workshop, &[question, "-f", "qcow2", "--output=json", image])?;
            serde_json::from_slice(&answer).context("cannot read the answer of qemu-img")
        };
        let info = ask("info")?;
        let details = &info["format-specific"]["data"];
        for (value, what) in [
            (&info["backing-filename"], "a backing file"),
            (&info["snapshots"], "snapshots"),
            (&info["encrypted"], "encryption"),
            (&details["data-file"], "a separate data file"),
        ] {
            ensure!(
                value.is_null() || *value == false,
                "it has {what}; make a plain image of it with `qemu-img convert -O qcow2`, and bake that"
            );
        }
        let compressed = ask("check")?["compressed-clusters"].as_u64().is_some_and(|count| count > 0);
        let compat = details["compat"].as_str().unwrap_or("1.1");
        let options = format!("compat={compat},cluster_size={}", info["cluster-size"]);
        QEMU_IMG.run(workshop, &["convert", "-f", "qcow2", "-O", "raw", image, raw])?;
        Ok(Self { options, compressed })
    }

    pub fn pack(&self, workshop: &Path, raw: &str, image: &str) -> Result<()> {
        let mut arguments = vec!["convert", "-f", "raw", "-O", "qcow2", "-o", &self.options];
        arguments.extend(self.compressed.then_some("-c").into_iter().chain([raw, image]));
        QEMU_IMG.run(workshop, &arguments).map(drop)
    }
}
