//! File operations whose errors name the file.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::exit::{Context, Result};

pub fn create(path: &Path) -> Result<File> {
    File::create(path).cannot(format_args!("create {}", path.display()))
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result {
    fs::write(path, content).cannot(format_args!("write {}", path.display()))
}

pub fn create_folder(path: &Path) -> Result {
    fs::create_dir_all(path).cannot(format_args!("create the folder {}", path.display()))
}

/// A file's name, from text that may hold what no name can.
pub fn safe_name(text: &str) -> String {
    text.replace(['/', '\\', ':', '*', '?', '"', '<', '>', '|'], "_")
}

pub fn scratch() -> Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix("xharness-").tempdir().cannot("create a temporary folder")
}

/// Removes what an earlier run may have left.
pub fn remove_stale(path: &Path) -> Result {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.cannot(format_args!("remove the old {}", path.display())),
    }
}

/// Reads UTF-8, or UTF-16 with a byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| DecodeReaderBytesBuilder::new().build(file).read_to_string(&mut text))
        .cannot(format_args!("read {}", path.display()))?;
    Ok(text)
}
