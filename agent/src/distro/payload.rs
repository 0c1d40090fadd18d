//! Finding the programs that a k0s binary carries.
//!
//! They are appended to it as gzip streams, in the order of their names. Its table of them is compiled
//! into code, but for the names, which are strings of the form `bin/NAME.gz`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use flate2::bufread::GzDecoder;
use memchr::memmem::find_iter;

/// What Go writes for the best compression, with no name and no date.
const GZIP_HEADER: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\x02\xff";
const CHUNK: usize = 128 << 10;
/// More than a name or a header takes, so that each lies whole in some chunk.
const OVERLAP: usize = 64;

/// Where each program begins. Empty for a binary that is laid out in any other way.
pub fn index(mut binary: &File) -> io::Result<BTreeMap<String, u64>> {
    let (mut names, mut streams) = (BTreeSet::new(), BTreeSet::new());
    let mut chunk = Vec::with_capacity(CHUNK + OVERLAP);
    for start in (0..binary.metadata()?.len()).step_by(CHUNK) {
        chunk.clear();
        binary.seek(SeekFrom::Start(start))?;
        binary.take((CHUNK + OVERLAP) as u64).read_to_end(&mut chunk)?;
        names.extend(find_iter(&chunk, b".gz").filter_map(|end| name_at_end(&chunk[..end])));
        streams.extend(find_iter(&chunk, GZIP_HEADER).map(|at| start + at as u64));
    }
    // Go programs hold other streams with this header.
    streams.retain(|start| {
        let mut magic = [0; 4];
        open(binary, *start).and_then(|mut stream| stream.read_exact(&mut magic)).is_ok()
            && magic == *b"\x7fELF"
    });
    Ok(if names.len() == streams.len() { names.into_iter().zip(streams).collect() } else { BTreeMap::new() })
}

/// The program that begins at `start`. Reading it to its end checks its checksum.
pub fn open(mut binary: &File, start: u64) -> io::Result<impl Read> {
    binary.seek(SeekFrom::Start(start))?;
    Ok(GzDecoder::new(BufReader::with_capacity(CHUNK, binary)))
}

fn name_at_end(text: &[u8]) -> Option<String> {
    let is_plain = |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || *byte == b'-';
    let (before, name) = text.split_at(text.iter().rposition(|byte| !is_plain(byte))? + 1);
    (before.ends_with(b"bin/") && !name.is_empty()).then(|| String::from_utf8_lossy(name).into_owned())
}

#[cfg(test)]
pub mod tests {
    use std::io::Write;

    use flate2::Compression;
    use flate2::write::GzEncoder;

    use super::*;

    pub fn program(name: &str) -> String {
        format!("\x7fELF {name}")
    }

    fn gzip(content: &str) -> Vec<u8> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::best());
        packed.write_all(content.as_bytes()).unwrap();
        packed.finish().unwrap()
    }

    /// What follows the code of a k0s with these programs, which are in order.
    pub fn payload(names: &[&str]) -> Vec<u8> {
        let strings = names.iter().rev().flat_map(|name| format!("text.gzbin/{name}.gz").into_bytes());
        strings.chain(gzip("no program")).chain(names.iter().flat_map(|name| gzip(&program(name)))).collect()
    }

    fn programs(binary: &[u8]) -> Vec<(String, String)> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(binary).unwrap();
        let read = |start| io::read_to_string(open(&file, start).unwrap()).unwrap();
        index(&file).unwrap().into_iter().map(|(name, start)| (name, read(start))).collect()
    }

    #[test]
    fn each_program_is_found_wherever_a_chunk_ends() {
        // With their endings, the first two would sort the other way round.
        let names = ["containerd", "containerd-shim", "runc"];
        let (payload, expected) = (payload(&names), names.map(|name| (name.to_owned(), program(name))));
        for cut in 0..payload.len() {
            assert_eq!(programs(&[&vec![0; CHUNK - cut][..], &payload].concat()), expected, "{cut}");
        }
    }

    #[test]
    fn nothing_is_guessed_where_names_and_programs_do_not_pair_up() {
        for extra in [b"bin/etcd.gz".to_vec(), gzip(&program("etcd"))] {
            assert_eq!(programs(&[extra, payload(&["kubelet", "runc"])].concat()), []);
        }
    }
}
