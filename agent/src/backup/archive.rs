//! Gzipped tar archives of a few plain files with short names.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::system::fs;

const BLOCK: usize = 512;
const NAME: std::ops::Range<usize> = 0..100;
const MODE: usize = 100;
const SIZE: std::ops::Range<usize> = 124..135;
const CHECKSUM: std::ops::Range<usize> = 148..156;
const KIND: usize = 156;
const MAGIC: usize = 257;

fn padding(size: u64) -> u64 {
    size.next_multiple_of(BLOCK as u64) - size
}

fn header(name: &str, size: u64) -> Result<[u8; BLOCK]> {
    ensure!(size < 8 << 30, "{name} has 8 GiB or more");
    let mut block = [0; BLOCK];
    let mut put = |at: usize, text: &str| block[at..at + text.len()].copy_from_slice(text.as_bytes());
    put(NAME.start, name);
    put(MODE, "0000600");
    put(SIZE.start, &format!("{size:011o}"));
    put(CHECKSUM.start, "        ");
    put(KIND, "0");
    put(MAGIC, "ustar\x0000");
    let sum: u32 = block.iter().copied().map(u32::from).sum();
    block[CHECKSUM].copy_from_slice(format!("{sum:06o}\0 ").as_bytes());
    Ok(block)
}

/// Each file is given its own name, without the folder.
pub async fn pack(files: Vec<PathBuf>, target: PathBuf) -> Result<()> {
    let shown = target.display().to_string();
    let packed = fs::unblocked(move || {
        let mut archive = GzEncoder::new(fs::create_private(&target)?, Compression::fast());
        for path in files {
            let mut file = File::open(&path)?;
            let size = file.metadata()?.len();
            archive.write_all(&header(&path.file_name().unwrap_or_default().to_string_lossy(), size)?)?;
            io::copy(&mut file, &mut archive)?;
            io::copy(&mut io::repeat(0).take(padding(size)), &mut archive)?;
        }
        archive.write_all(&[0; 2 * BLOCK])?;
        Ok(archive.finish().map(drop)?)
    });
    packed.await.with_context(|| format!("cannot write {shown}"))
}

/// Writes each of the `wanted` files that the archive has under its name, and reads no further than the last.
pub async fn unpack(archive: impl Read + Send + 'static, mut wanted: Vec<PathBuf>) -> Result<()> {
    let unpacked = fs::unblocked(move || {
        let (mut archive, mut block) = (GzDecoder::new(archive), [0; BLOCK]);
        while !wanted.is_empty() {
            archive.read_exact(&mut block)?;
            let text = |range| String::from_utf8_lossy(&block[range]).trim_matches(['\0', ' ']).to_owned();
            let name = text(NAME);
            if name.is_empty() {
                break;
            }
            let size = u64::from_str_radix(&text(SIZE), 8)?;
            let mut content = (&mut archive).take(size);
            let copied = match wanted.iter().position(|path| has_name(path, &name)) {
                Some(index) => io::copy(&mut content, &mut fs::create_private(&wanted.remove(index))?)?,
                None => io::copy(&mut content, &mut io::sink())?,
            };
            ensure!(copied == size, "it ends within {name}");
            io::copy(&mut (&mut archive).take(padding(size)), &mut io::sink())?;
        }
        Ok(())
    });
    unpacked.await.context("cannot unpack the snapshot")
}

fn has_name(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|own| own == name)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[tokio::test]
    async fn tar_reads_what_is_packed_and_the_other_way_round() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        let tar = |arguments: &str| {
            let output = Command::new("tar").args(arguments.split(' ')).current_dir(folder.path()).output();
            output.ok().filter(|output| output.status.success()).unwrap().stdout
        };
        std::fs::write(at("a"), [7; 513]).unwrap();
        std::fs::write(at("b"), "second").unwrap();
        pack(vec![at("a"), at("b")], at("own.tgz")).await.unwrap();
        assert_eq!(tar("-xzOf own.tgz b"), b"second");

        let theirs = tar("-czf - a b");
        std::fs::create_dir(at("out")).unwrap();
        unpack(io::Cursor::new(theirs.clone()), vec![at("out/b"), at("out/absent")]).await.unwrap();
        assert_eq!(fs::list(&at("out")).unwrap(), [at("out/b")]);
        assert_eq!(std::fs::read(at("out/b")).unwrap(), b"second");
        assert!(unpack(io::Cursor::new(theirs[..40].to_vec()), vec![at("out/b")]).await.is_err());
    }
}
