//! Tasks for archives and downloads.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::Path;

use zip::write::SimpleFileOptions;

use super::files::make_parent;
use super::{Call, Task};
use crate::error::{Error, Result, bail};
use crate::paths;

pub(super) const TASKS: &[Task] = &[
    Task {
        name: "ZipDirectory",
        parameters: "SourceDirectory! DestinationFile! Overwrite CompressionLevel",
        run: zip_directory,
    },
    Task {
        name: "Unzip",
        parameters: "SourceFiles! DestinationFolder! OverwriteReadOnlyFiles SkipUnchangedFiles",
        run: unzip,
    },
    Task {
        name: "DownloadFile",
        parameters: "SourceUrl! DestinationFolder! DestinationFileName SkipUnchangedFiles Retries \
                     RetryDelayMilliseconds Timeout",
        run: download,
    },
];

fn zip_directory(call: &mut Call) -> Result<()> {
    let (folder, archive) = (call.path("SourceDirectory")?, call.path("DestinationFile")?);
    if !folder.is_dir() {
        return Err(Error::io("zip", &folder, "there is no such folder"));
    }
    if archive.exists() && !call.flag("Overwrite", false)? {
        return Err(Error::io("write", &archive, "it exists, and Overwrite is not true"));
    }
    write_zip(&folder, &archive).map_err(|error| Error::io("write", &archive, error))
}

fn write_zip(folder: &Path, archive: &Path) -> io::Result<()> {
    make_parent(archive)?;
    let mut zip = zip::ZipWriter::new(BufWriter::new(File::create(archive)?));
    for entry in walkdir::WalkDir::new(folder).follow_links(true).min_depth(1).sort_by_file_name() {
        let entry = entry?;
        let file = entry.metadata()?;
        let name = paths::relative(folder, entry.path()).replace(std::path::MAIN_SEPARATOR, "/");
        let options =
            SimpleFileOptions::default().compression_level(Some(1)).large_file(file.len() >= 1 << 31);
        #[cfg(unix)]
        let options = options.unix_permissions(std::os::unix::fs::MetadataExt::mode(&file));
        if file.is_file() && entry.path() != archive {
            zip.start_file(name, options)?;
            io::copy(&mut File::open(entry.path())?, &mut zip)?;
        } else if file.is_dir() && fs::read_dir(entry.path())?.next().is_none() {
            zip.add_directory(name, SimpleFileOptions::default())?;
        }
    }
    io::Write::flush(&mut zip.finish()?)
}

fn unzip(call: &mut Call) -> Result<()> {
    let folder = call.path("DestinationFolder")?;
    for archive in call.items("SourceFiles")?.iter().map(|item| call.path_of(item)) {
        let extract = || io::Result::Ok(zip::ZipArchive::new(File::open(&archive)?)?.extract(&folder)?);
        extract().map_err(|error| Error::io("unzip", &archive, error))?;
    }
    Ok(())
}

fn download(call: &mut Call) -> Result<()> {
    let url = call.text("SourceUrl")?;
    // A query may hold a token, and is no part of the file's name.
    let address = url.split(['?', '#']).next().unwrap_or_default();
    let name = Some(call.text("DestinationFileName")?).filter(|name| !name.is_empty());
    let name = name.as_deref().unwrap_or(paths::split_file(address).1);
    if name.is_empty() {
        bail!("{address} names no file; set DestinationFileName");
    }
    let folder = call.path("DestinationFolder")?;
    let path = paths::full_path(&folder, name);
    let fetch = || {
        make_parent(&path)?;
        let mut partial = tempfile::NamedTempFile::new_in(&folder)?;
        call.run.engine.host.download(&url, &mut partial)?;
        io::Result::Ok(partial.persist(&path)?)
    };
    fetch().map_err(|error| Error::new(format!("cannot download {address}: {error}")))?;
    call.output("DownloadedFile", vec![call.item(&paths::text_of(&path))]);
    Ok(())
}
