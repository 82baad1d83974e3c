//! Tasks that make, copy and remove files.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use super::{Call, Task};
use crate::error::{Error, Result, bail};
use crate::escape::escape;
use crate::item::Item;
use crate::paths;

pub(super) const TASKS: &[Task] = &[
    Task { name: "MakeDir", parameters: "Directories!", run: make_dir },
    Task { name: "RemoveDir", parameters: "Directories!", run: remove_dir },
    Task {
        name: "Delete",
        parameters: "Files! TreatErrorsAsWarnings Retries RetryDelayMilliseconds",
        run: delete,
    },
    Task { name: "Touch", parameters: "Files! AlwaysCreate ForceTouch Importance", run: touch },
    Task {
        name: "Copy",
        parameters: "SourceFiles SourceFolders DestinationFiles DestinationFolder SkipUnchangedFiles Retries \
                     RetryDelayMilliseconds OverwriteReadOnlyFiles UseHardlinksIfPossible \
                     UseSymboliclinksIfPossible ErrorIfLinkFails",
        run: copy,
    },
    Task {
        name: "Move",
        parameters: "SourceFiles! DestinationFiles DestinationFolder OverwriteReadOnlyFiles",
        run: rename,
    },
    Task {
        name: "WriteLinesToFile",
        parameters: "File! Lines Overwrite Encoding WriteOnlyWhenDifferent",
        run: write_lines,
    },
    Task { name: "ReadLinesFromFile", parameters: "File!", run: read_lines },
];

/// Does something to each path of one parameter, and gives them as an output.
fn for_each(
    call: &mut Call,
    (parameter, output): (&str, &'static str),
    verb: &str,
    action: impl Fn(&Path) -> io::Result<()>,
) -> Result<()> {
    let items = call.items(parameter)?;
    for path in items.iter().map(|item| call.path_of(item)) {
        action(&path).map_err(|error| Error::io(verb, &path, error))?;
    }
    call.output(output, items);
    Ok(())
}

fn unless_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

pub(super) fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

fn make_dir(call: &mut Call) -> Result<()> {
    for_each(call, ("Directories", "DirectoriesCreated"), "create", |path| fs::create_dir_all(path))
}

fn remove_dir(call: &mut Call) -> Result<()> {
    // An empty property before a slash must not cost the user their checkout, or their disk.
    let project = call.run.project.path().to_owned();
    for_each(call, ("Directories", "RemovedDirectories"), "remove", |path| match project.starts_with(path) {
        true => Err(io::Error::other("it holds the project itself; is a property empty?")),
        false => unless_missing(fs::remove_dir_all(path)),
    })
}

fn delete(call: &mut Call) -> Result<()> {
    match for_each(call, ("Files", "DeletedFiles"), "delete", |path| unless_missing(fs::remove_file(path))) {
        Err(error) if call.flag("TreatErrorsAsWarnings", false)? => {
            call.log(crate::Level::Warning, error.message);
            call.output("DeletedFiles", Vec::new());
            Ok(())
        }
        result => result,
    }
}

fn touch(call: &mut Call) -> Result<()> {
    let creates = call.flag("AlwaysCreate", false)?;
    for_each(call, ("Files", "TouchedFiles"), "touch", |path| {
        fs::File::options().append(true).create(creates).open(path)?.set_modified(SystemTime::now())
    })
}

/// Each source with its destination, which inherits the source's metadata.
fn pairs(call: &Call) -> Result<Vec<(Item, Item)>> {
    let sources = call.items("SourceFiles")?;
    let (mut destinations, folder) = (call.items("DestinationFiles")?, call.text("DestinationFolder")?);
    if !folder.is_empty() {
        if !destinations.is_empty() {
            bail!("give DestinationFiles or DestinationFolder, not both");
        }
        let inside =
            |source: &Item| call.item(&paths::combine([&*folder, paths::split_file(&source.identity()).1]));
        destinations = sources.iter().map(inside).collect();
    }
    if !sources.is_empty() && destinations.len() != sources.len() {
        bail!("there are {} source files, but {} destinations", sources.len(), destinations.len());
    }
    let mut pairs: Vec<_> = sources.into_iter().zip(destinations).collect();
    for tree in call.items("SourceFolders")? {
        let root = call.path_of(&tree);
        for entry in walkdir::WalkDir::new(&root).follow_links(true).sort_by_file_name() {
            let entry = entry.map_err(|error| Error::io("copy", &root, error))?;
            if let (true, Ok(below)) =
                (entry.file_type().is_file(), entry.path().strip_prefix(root.parent().unwrap_or(&root)))
            {
                let destination = paths::combine([&folder, &paths::text_of(below)]);
                pairs.push((call.item(&paths::text_of(entry.path())), call.item(&destination)));
            }
        }
    }
    pairs.iter_mut().for_each(|(source, destination)| destination.metadata.fill_from(&source.metadata));
    Ok(pairs)
}

fn transfer(
    call: &mut Call,
    verb: &str,
    output: &'static str,
    action: fn(&Path, &Path) -> io::Result<()>,
) -> Result<()> {
    let mut done = Vec::new();
    for (source, destination) in pairs(call)? {
        let (from, to) = (call.path_of(&source), call.path_of(&destination));
        let is_same_file = to.canonicalize().is_ok_and(|to| from.canonicalize().is_ok_and(|from| from == to));
        if !is_same_file {
            let result = make_parent(&to).and_then(|()| action(&from, &to));
            result.map_err(|error| Error::io(&format!("{verb} {} to", from.display()), &to, error))?;
        }
        call.run.engine.forget_document(&to);
        done.push(destination);
    }
    call.output("DestinationFiles", done.clone());
    call.output("WroteAtLeastOneFile", vec![call.item(if done.is_empty() { "False" } else { "True" })]);
    call.output(output, done);
    Ok(())
}

/// Replaces the destination, so that a link there is not written through, and keeps the time as .NET does.
fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let modified = from.metadata()?.modified()?;
    unless_missing(fs::remove_file(to))?;
    fs::copy(from, to)?;
    fs::File::options().read(true).write(cfg!(windows)).open(to)?.set_modified(modified)
}

fn copy(call: &mut Call) -> Result<()> {
    transfer(call, "copy", "CopiedFiles", copy_file)
}

fn rename(call: &mut Call) -> Result<()> {
    transfer(call, "move", "MovedFiles", |from, to| match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            copy_file(from, to).and_then(|()| fs::remove_file(from))
        }
        result => result,
    })
}

fn write_lines(call: &mut Call) -> Result<()> {
    let path = call.path("File")?;
    let newline = if cfg!(windows) { "\r\n" } else { "\n" };
    let text: String =
        call.items("Lines")?.iter().map(|line| line.identity().into_owned() + newline).collect();
    let overwrites = call.flag("Overwrite", false)?;
    let is_start = overwrites || !path.exists();
    let marked = || if is_start { format!("\u{FEFF}{text}") } else { text.clone() };
    let bytes = match &*call.text("Encoding")?.to_ascii_lowercase() {
        "" | "ascii" | "us-ascii" => text.clone().into_bytes(),
        "utf-8" => marked().into_bytes(),
        "unicode" | "utf-16" => marked().encode_utf16().flat_map(u16::to_le_bytes).collect(),
        other => return Err(Error::unsupported(format!("the encoding `{other}` is not built in"))),
    };
    if overwrites
        && call.flag("WriteOnlyWhenDifferent", false)?
        && fs::read(&path).is_ok_and(|old| old == bytes)
    {
        return Ok(());
    }
    call.run.engine.forget_document(&path);
    let open =
        || fs::File::options().create(true).write(true).truncate(overwrites).append(!overwrites).open(&path);
    make_parent(&path)
        .and_then(|()| open()?.write_all(&bytes))
        .map_err(|error| Error::io("write", &path, error))
}

fn read_lines(call: &mut Call) -> Result<()> {
    let path = call.path("File")?;
    let text = if path.exists() { paths::read_text(&path)? } else { String::new() };
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let location = &call.element.location;
    call.output(
        "Lines",
        lines.map(|line| Item::from_escaped(paths::native(&escape(line)), location)).collect(),
    );
    Ok(())
}
