//! A NoCloud seed as an ISO 9660 image (ECMA-119) that holds no date.
//!
//! Its one folder is listed twice. Rock Ridge gives Linux the names and keeps the files from all but root;
//! Joliet gives the names to every other reader.

const SECTOR: usize = 2048;
const LABEL: &str = "CIDATA";
const FIRST_DESCRIPTOR: usize = 16;
const FIRST_FILE: usize = 25;
/// As other tools add, since drivers read ahead past the last file.
const PADDING: usize = 150;

#[derive(Clone, Copy, PartialEq)]
enum Listing {
    RockRidge,
    Joliet,
}

/// Where a file or the folder lies.
#[derive(Clone, Copy)]
struct Extent {
    sector: usize,
    size: usize,
}

/// The names must be in order, and few enough to be listed in one sector.
pub fn seed(files: &[(&str, &[u8])]) -> Vec<u8> {
    let (mut image, mut placed) = (vec![0; FIRST_FILE * SECTOR], Vec::new());
    for (name, bytes) in files {
        placed.push((*name, Extent { sector: image.len() / SECTOR, size: bytes.len() }));
        image.extend(*bytes);
        image.resize(image.len().next_multiple_of(SECTOR), 0);
    }
    image.resize(image.len() + PADDING * SECTOR, 0);
    let sectors = image.len() / SECTOR;
    let mut put =
        |sector: usize, bytes: &[u8]| image[sector * SECTOR..][..bytes.len()].copy_from_slice(bytes);
    for (index, listing) in [Listing::RockRidge, Listing::Joliet].into_iter().enumerate() {
        let (tables, folder) = (listing.path_tables(), listing.folder().sector as u32);
        put(FIRST_DESCRIPTOR + index, &listing.descriptor(sectors));
        put(tables, &[&[1, 0][..], &folder.to_le_bytes(), &[1, 0, 0, 0]].concat());
        put(tables + 1, &[&[1, 0][..], &folder.to_be_bytes(), &[0, 1, 0, 0]].concat());
        put(listing.folder().sector, &listing.entries(&placed));
    }
    put(FIRST_DESCRIPTOR + 2, b"\xffCD001\x01");
    image
}

impl Listing {
    /// The first of two sectors, one for each byte order.
    fn path_tables(self) -> usize {
        19 + 2 * self as usize
    }

    fn folder(self) -> Extent {
        Extent { sector: 23 + self as usize, size: SECTOR }
    }

    fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::RockRidge => text.into(),
            Self::Joliet => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }

    fn descriptor(self, sectors: usize) -> Vec<u8> {
        let mut descriptor = vec![0; SECTOR];
        let mut put = |at: usize, bytes: &[u8]| descriptor[at..][..bytes.len()].copy_from_slice(bytes);
        put(0, if self == Self::Joliet { b"\x02CD001\x01" } else { b"\x01CD001\x01" });
        // The system's and the volume's names, and then those of publisher, preparer and the like.
        for (at, width) in [(8, 64), (190, 512), (702, 37), (739, 37), (776, 37)] {
            put(at, &self.encode(&" ".repeat(width))[..width]);
        }
        put(40, &self.encode(LABEL));
        put(80, &both_ways(sectors));
        if self == Self::Joliet {
            put(88, b"%/E");
        }
        // Volume 1 of 1, with sectors of 2048 bytes and path tables of 10.
        put(120, &[1, 0, 0, 1, 1, 0, 0, 1, 0, 8, 8, 0]);
        put(132, &both_ways(10));
        put(140, &(self.path_tables() as u32).to_le_bytes());
        put(148, &(self.path_tables() as u32 + 1).to_be_bytes());
        put(156, &record(ITSELF, self.folder(), &[]));
        // Four dates, none of them specified, and the format's version.
        put(813, &b"0000000000000000\0".repeat(4));
        put(881, &[1]);
        descriptor
    }

    fn entries(self, files: &[(&str, Extent)]) -> Vec<u8> {
        let entry = |name: &[u8], extent, rock_ridge: &[Vec<u8>]| {
            record(name, extent, &if self == Self::RockRidge { rock_ridge.concat() } else { Vec::new() })
        };
        let announcement = field(b"SP", &[0xbe, 0xef, 0]);
        let standard = field(b"ER", b"\x0a\x0a\x00\x01RRIP_1991AROCK RIDGE");
        let mut entries =
            entry(ITSELF, self.folder(), &[announcement, owned_by_root(0o040_555, 2), standard]);
        entries.extend(entry(PARENT, self.folder(), &[owned_by_root(0o040_555, 2)]));
        for (name, extent) in files {
            let listed = match self {
                Self::RockRidge => format!("{}.;1", name.to_uppercase().replace('-', "_")),
                Self::Joliet => (*name).to_owned(),
            };
            let real_name = field(b"NM", &[&[0], name.as_bytes()].concat());
            entries.extend(entry(&self.encode(&listed), *extent, &[owned_by_root(0o100_400, 1), real_name]));
        }
        entries
    }
}

const ITSELF: &[u8] = &[0];
const PARENT: &[u8] = &[1];

fn record(name: &[u8], extent: Extent, extensions: &[u8]) -> Vec<u8> {
    const START_OF_1970: [u8; 7] = [70, 1, 1, 0, 0, 0, 0];
    let flags = if name == ITSELF || name == PARENT { 2 } else { 0 };
    let mut record =
        [&[0, 0][..], &both_ways(extent.sector), &both_ways(extent.size), &START_OF_1970].concat();
    record.extend([flags, 0, 0, 1, 0, 0, 1, name.len() as u8]);
    for part in [name, extensions] {
        record.extend(part);
        record.resize(record.len().next_multiple_of(2), 0);
    }
    record[0] = record.len() as u8;
    record
}

/// One field of Rock Ridge.
fn field(kind: &[u8; 2], content: &[u8]) -> Vec<u8> {
    [kind, &[content.len() as u8 + 4, 1][..], content].concat()
}

fn owned_by_root(mode: usize, links: usize) -> Vec<u8> {
    field(b"PX", &[mode, links, 0, 0].map(both_ways).concat())
}

fn both_ways(number: usize) -> Vec<u8> {
    let number = number as u32;
    [number.to_le_bytes(), number.to_be_bytes()].concat()
}
