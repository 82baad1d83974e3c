//! The payload of about 600 MB in 5,000 files: a copy of the .NET SDK, or generated files of that shape.

use std::cell::OnceCell;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fastrand::Rng;

use crate::project::Project;
use crate::rig::{Rig, User};
use crate::table::{Goal, Row, thousands};

pub const CHANGED_BYTES: usize = 1_000_000;
const CHANGED_FILE: &str = "changed.dll";
const FILES: usize = 5000;

pub struct BigPayload {
    pub path: PathBuf,
    pub label: String,
    zip_seconds: OnceCell<f64>,
}

impl BigPayload {
    /// Made once for all topics. Writing it leaves it in the page cache, for Gyre and baseline alike.
    pub fn get<'a>(rig: &Rig<'a>) -> Result<&'a Self> {
        let bench = rig.bench;
        if let Some(payload) = bench.big_payload.get() {
            return Ok(payload);
        }
        let rig = Rig::new(bench, User::Own)?;
        let path = bench.dir.path().join("payload");
        let dotnet = rig.find("dotnet").filter(|_| bench.scale == 1.0).map(fs::canonicalize).transpose()?;
        let sdk = dotnet.as_deref().and_then(Path::parent).filter(|folder| folder.join("sdk").is_dir());
        match sdk {
            Some(sdk) => drop(rig.run(rig.command("cp").arg("-rL").args([sdk, &path]))?),
            None => generate(&path, bench.scaled(FILES))?,
        }
        let (mut files, mut bytes) = (0, 0);
        for entry in walkdir::WalkDir::new(&path) {
            if let Some(file) = Some(entry?.metadata()?).filter(fs::Metadata::is_file) {
                (files, bytes) = (files + 1, bytes + file.len());
            }
        }
        let kind = if sdk.is_some() { "the .NET SDK" } else { "generated" };
        let label = format!("{} MB in {} files ({kind})", bytes / 1_000_000, thousands(files));
        let payload = Self { path, label, zip_seconds: OnceCell::new() };
        payload.change_one_file()?;
        Ok(bench.big_payload.get_or_init(|| payload))
    }

    /// The new content does not compress.
    pub fn change_one_file(&self) -> Result<()> {
        let mut bytes = vec![0; CHANGED_BYTES];
        Rng::new().fill(&mut bytes);
        fs::write(self.path.join(CHANGED_FILE), bytes).context("cannot change the payload")
    }

    /// One item, which passes only if it sees the latest change.
    pub fn quick_project(&self) -> Project {
        self.comparing(CHANGED_FILE)
    }

    /// One item, which compares every byte with the original.
    pub fn thorough_project(&self) -> Project {
        self.comparing(".")
    }

    fn comparing(&self, part: &str) -> Project {
        let original = self.path.join(part);
        let original = shlex::try_quote(&original.to_string_lossy()).expect("a path has no NUL").into_owned();
        Project::of([format!(r#"diff -r "$HELIX_CORRELATION_PAYLOAD/{part}" {original}"#)])
            .sharing(&self.path)
    }

    /// Compares with Helix's way to move a payload, which is so slow that it is timed only once.
    pub fn against_zip(&self, rig: &Rig, work: String, seconds: f64, goal: Goal) -> Result<Row> {
        if let Some(tool) = ["zip", "unzip"].into_iter().find(|tool| rig.find(tool).is_none()) {
            return Ok(Row::not_run(work, tool));
        }
        let zip = match self.zip_seconds.get() {
            Some(seconds) => *seconds,
            None => {
                let script = r#"(cd "$1" && zip -qr "$OLDPWD/payload.zip" .)
                                unzip -q payload.zip -d unzipped
                                cp -r unzipped copied"#;
                let seconds = rig.seconds(rig.shell(script).arg(&self.path))?;
                rig.remove(&["payload.zip", "unzipped", "copied"])?;
                *self.zip_seconds.get_or_init(|| seconds)
            }
        };
        Ok(Row::timed(work, seconds, "`zip`, `unzip`, `cp -r`", zip, goal))
    }
}

/// Most files are small, and most bytes are in a few large ones.
fn generate(root: &Path, files: usize) -> Result<()> {
    let mut rng = Rng::with_seed(1);
    for file in 0..files {
        let folder = root.join(format!("pack-{}/part-{}", file / 200, file / 8));
        fs::create_dir_all(&folder)?;
        let size = match file % 500 {
            0 => 15_000_000,
            place => 500 + (700_000.0 * (place as f64 / 500.0).powi(7)) as usize,
        };
        fs::write(folder.join(format!("library-{file}.dll")), program_bytes(&mut rng, size))?;
    }
    Ok(())
}

/// Bytes that compress to about a third, as programs do.
pub fn program_bytes(rng: &mut Rng, size: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(size + 32);
    while bytes.len() < size {
        bytes.extend(rng.u64(..).to_le_bytes());
        let from = bytes.len().saturating_sub(rng.usize(24..16_384));
        bytes.extend_from_within(from..bytes.len().min(from + 24));
    }
    bytes.truncate(size);
    bytes
}
