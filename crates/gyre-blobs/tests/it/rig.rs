//! A store in a temporary folder, and ways to make and compare folders.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use gyre_blobs::{Digest, LayOut, Store, Workspace, digest_of};

pub struct Rig {
    pub store: Store,
    pub dir: tempfile::TempDir,
}

impl Rig {
    pub fn new() -> Self {
        // These characters mean something in mount options.
        let dir = tempfile::Builder::new().prefix("gyre, é:").tempdir().unwrap();
        fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o755)).unwrap();
        Self { store: Store::open(dir.path().join("store")).unwrap(), dir }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Runs `script` in the folder `name`, which it creates.
    pub fn make(&self, name: &str, script: &str) -> PathBuf {
        fs::create_dir_all(self.path(name)).unwrap();
        sh(&self.path(name), script);
        self.path(name)
    }

    pub fn snapshot(&self, name: &str, script: &str) -> Digest {
        self.store.snapshot_dir(self.make(name, script)).unwrap()
    }

    pub fn lay_out(&self, tree: Digest) -> Workspace {
        let mut workspace = Workspace::open(&self.store, self.path("work")).unwrap();
        workspace.lay_out(Some(tree), LayOut::default()).unwrap();
        workspace
    }

    pub fn paths(&self, tree: Digest) -> Vec<String> {
        self.store.tree(tree).unwrap().entries().iter().map(|entry| entry.path.clone()).collect()
    }

    pub fn read(&self, tree: Digest, path: &str) -> String {
        let (digest, _) = self.store.tree(tree).unwrap().get(path).unwrap().file().unwrap();
        String::from_utf8(self.store.read_blob(digest).unwrap()).unwrap()
    }

    /// Overwrites the first byte of a blob, as a stray program would.
    pub fn corrupt(&self, digest: Digest) {
        let path = self.store.blob_path(digest);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        std::io::Write::write_all(&mut fs::File::options().write(true).open(path).unwrap(), b"\x01").unwrap();
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let _ = Command::new("chmod").args(["-Rf", "u+rwx"]).arg(self.dir.path()).status();
    }
}

pub const SAMPLE: &str = "mkdir -p a/b empty locked; echo one > a/one; echo two > a/b/two; echo one > same; : > nothing
    echo 'exit 0' > run.sh; echo tool > 'a/my tööl'; chmod 755 'a/my tööl'; echo ro > locked/ro; chmod 444 locked/ro
    chmod 555 locked; ln -s a/b/two link; ln -s ../.. a/b/up; ln -s later dangling";

pub fn sh(dir: &Path, script: &str) {
    let output =
        Command::new("sh").args(["-ec", &format!("umask 022; {script}")]).current_dir(dir).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
}

/// All that a test could notice about a folder's content.
pub fn describe(dir: &Path) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    for child in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        let (name, meta) = (child.file_name().to_string_lossy().into_owned(), child.metadata().unwrap());
        let text = if meta.is_symlink() {
            format!("-> {}", fs::read_link(child.path()).unwrap().display())
        } else if meta.is_file() {
            format!("{:o} x{} {}", meta.mode(), meta.nlink(), digest_of(&fs::read(child.path()).unwrap()))
        } else {
            all.extend(
                describe(&child.path()).into_iter().map(|(inner, text)| (format!("{name}/{inner}"), text)),
            );
            format!("{:o}", meta.mode())
        };
        all.insert(name, text);
    }
    all
}

/// Bytes that do not compress.
pub fn noise(seed: u8, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
    bytes
}

/// Long enough for a file's stamp to be trusted.
pub fn settle() {
    std::thread::sleep(std::time::Duration::from_millis(40));
}

pub fn config(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
