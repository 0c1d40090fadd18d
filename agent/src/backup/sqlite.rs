//! Copying a SQLite database that is in use, under SQLite's own locks: sqlite.org/walformat.html.
//!
//! k3s has no command for this, and SQLite itself would add a fifth to the agent.

use std::fs::{File, OpenOptions};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc::{self, c_int, off_t};

use crate::system::fs;

/// Bytes of the database, which every reader shares.
const READERS: (off_t, off_t) = (0x4000_0002, 510);
/// Bytes of the `-shm` file.
const WRITER: (off_t, off_t) = (120, 1);
const CHECKPOINTER: (off_t, off_t) = (121, 1);
const PATIENCE: Duration = Duration::from_secs(30);

pub fn beside(database: &Path, ending: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

/// Writers wait only while the log is copied, which is short. Blocks.
pub fn copy(database: &Path, target: &Path, target_log: &Path) -> Result<()> {
    let unreadable = || format!("cannot read {}", database.display());
    let mut file = File::open(database).with_context(unreadable)?;
    // Without it, the last connection to close would write to the database under no other lock.
    lock(&file, libc::F_RDLCK, READERS)?;
    let index = OpenOptions::new().read(true).write(true).open(beside(database, "-shm"));
    let index =
        index.with_context(|| format!("{} is not in use with a write-ahead log", database.display()))?;
    // Only a checkpoint changes the database, and the log holds all that came after the last.
    lock(&index, libc::F_WRLCK, CHECKPOINTER)?;
    std::io::copy(&mut file, &mut fs::create_private(target)?).with_context(unreadable)?;
    lock(&index, libc::F_WRLCK, WRITER)?;
    let mut copy = fs::create_private(target_log)?;
    match File::open(beside(database, "-wal")) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        log => log.and_then(|mut log| std::io::copy(&mut log, &mut copy)).map(drop).with_context(unreadable),
    }
}

/// Until the file is closed.
fn lock(file: &File, kind: c_int, (l_start, l_len): (off_t, off_t)) -> Result<()> {
    let range = libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 };
    let began = Instant::now();
    loop {
        match fcntl(file, FcntlArg::F_OFD_SETLK(&range)) {
            Err(Errno::EAGAIN | Errno::EACCES) => {
                ensure!(began.elapsed() < PATIENCE, "the database stays locked")
            }
            locked => return locked.map(drop).context("cannot lock the database"),
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    /// Every commit leaves all rows alike, and checkpoints are frequent.
    const WRITER: &str = "
import sqlite3, sys, time
db = sqlite3.connect(sys.argv[1], timeout=30)
db.executescript('pragma journal_mode=wal; pragma synchronous=off; pragma wal_autocheckpoint=300; create table t (n, pad)')
db.executemany('insert into t values (2, zeroblob(3000))', [()] * 200)
db.commit()
print(flush=True)
for _ in range(20000):
    db.execute('update t set n = n + 1')
    db.commit()
    time.sleep(0.0005)
";
    const CHECK: &str = "
import glob, sqlite3, sys
seen = set()
for path in glob.glob(sys.argv[1] + '/copy*.db'):
    db = sqlite3.connect(path)
    assert db.execute('pragma integrity_check').fetchall() == [('ok',)]
    [(n, rows)] = db.execute('select n, count(*) from t group by n').fetchall()
    assert rows == 200
    seen.add(n)
assert len(seen) > 1
";

    #[test]
    fn every_copy_of_a_busy_database_is_of_one_moment() {
        let folder = tempfile::tempdir().unwrap();
        let database = folder.path().join("state.db");
        let python = |script, path: &Path| {
            Command::new("python3").args(["-c", script]).arg(path).stdout(Stdio::piped()).spawn().unwrap()
        };
        let mut writer = python(WRITER, &database);
        BufReader::new(writer.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        let copied = (0..40).try_for_each(|number| {
            let target = folder.path().join(format!("copy{number}.db"));
            std::thread::sleep(Duration::from_millis(5));
            copy(&database, &target, &beside(&target, "-wal"))
        });
        writer.kill().unwrap();
        writer.wait().unwrap();
        copied.unwrap();
        assert!(python(CHECK, folder.path()).wait().unwrap().success());
    }
}
