//! Text files as people save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::PlanError;

const MAX_MEBIBYTES: u64 = 64;

/// Reads UTF-8, or UTF-16 with a byte order mark. A [`crate::Location`] counts within this text.
pub fn read_text(path: &Path) -> Result<String, PlanError> {
    let limit = MAX_MEBIBYTES << 20;
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|cause| PlanError::unreadable(path, cause))?;
    if bytes.len() as u64 > limit {
        return Err(PlanError::new(format!("{} is larger than {MAX_MEBIBYTES} MiB", path.display())));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        return Err(PlanError::new(format!("{} is not UTF-8 text", path.display())).help("save it as UTF-8"));
    }
    Ok(text.into_owned())
}
