//! `System.IO.Path`, `File` and `Directory`. Relative paths start at the project's folder.

use std::path::{MAIN_SEPARATOR_STR, Path};

use super::{Outcome, Value, has_option};
use crate::error::Error;
use crate::glob::name_matches;
use crate::paths::{self, full_path};

pub(super) fn path(base: &Path, name: &str, args: &[&str]) -> Option<Value> {
    let args: Vec<_> = args.iter().map(|path| paths::native(path)).collect();
    let random = || uuid::Uuid::new_v4().simple().to_string();
    Some(match (name, &args[..]) {
        ("directoryseparatorchar", []) => MAIN_SEPARATOR_STR.into(),
        ("altdirectoryseparatorchar", []) => "/".into(),
        ("pathseparator", []) => if cfg!(windows) { ";" } else { ":" }.into(),
        ("gettemppath", []) => paths::with_trailing_slash(paths::text_of(&std::env::temp_dir())).into(),
        ("getrandomfilename", []) => format!("{}.{}", &random()[..8], &random()[..3]).into(),
        ("combine", parts) => paths::combine(parts).into(),
        ("join", parts) => {
            let join = |joined: String, part: &str| match part.is_empty() || part.starts_with(paths::SLASHES)
            {
                true => joined + part,
                false => paths::with_trailing_slash(joined) + part,
            };
            parts.iter().map(|part| &**part).fold(String::new(), join).into()
        }
        ("getfilename", [path]) => paths::split_file(path).1.into(),
        ("getfilenamewithoutextension", [path]) => paths::split_extension(path).0.into(),
        ("getextension", [path]) => paths::split_extension(path).1.into(),
        ("hasextension", [path]) => (!paths::split_extension(path).1.is_empty()).into(),
        ("getdirectoryname", [path]) => paths::directory_name(path).into(),
        ("getfullpath", [path]) => paths::full_text(base, path).into(),
        ("getfullpath", [path, base]) => paths::full_text(Path::new(&**base), path).into(),
        ("ispathrooted", [path]) => Path::new(&**path).has_root().into(),
        ("ispathfullyqualified", [path]) => Path::new(&**path).is_absolute().into(),
        ("getpathroot", [path]) => {
            Path::new(&**path).ancestors().last().map(paths::text_of).unwrap_or_default().into()
        }
        ("endsindirectoryseparator", [path]) => path.ends_with(paths::SLASHES).into(),
        ("trimendingdirectoryseparator", [path]) => {
            path.strip_suffix(paths::SLASHES).filter(|rest| !rest.is_empty()).unwrap_or(path).into()
        }
        ("exists", [path]) => (!path.is_empty() && full_path(base, path).exists()).into(),
        ("changeextension", [path, _]) if path.is_empty() => "".into(),
        ("changeextension", [path, extension]) => {
            let (folder, stem) = (paths::split_file(path).0, paths::split_extension(path).0);
            format!("{folder}{stem}.{}", extension.strip_prefix('.').unwrap_or(extension)).into()
        }
        ("getrelativepath", [from, to]) => {
            match paths::relative(&full_path(base, from), &full_path(base, to)) {
                same if same.is_empty() => ".".into(),
                way if to.ends_with(paths::SLASHES) && !way.ends_with("..") => {
                    paths::with_trailing_slash(way).into()
                }
                way => way.into(),
            }
        }
        _ => return None,
    })
}

pub(super) fn file(base: &Path, name: &str, args: &[&str]) -> Outcome {
    let [path] = args else { return Ok(None) };
    let path = full_path(base, path);
    Ok(Some(match name {
        "exists" => path.is_file().into(),
        "readalltext" => paths::read_text(&path)?.into(),
        "getlastwritetime" => {
            let modified =
                path.metadata().and_then(|file| file.modified()).map_err(|e| Error::io("read", &path, e))?;
            Value::DateTime(
                jiff::ZonedDateTime::try_from(modified).map_err(|e| Error::io("read", &path, e))?.datetime(),
            )
        }
        _ => return Ok(None),
    }))
}

pub(super) fn directory(base: &Path, name: &str, args: &[&str]) -> Outcome {
    Ok(Some(match (name, args) {
        ("getcurrentdirectory", []) => paths::text_of(base).into(),
        ("exists", [path]) => (!path.is_empty() && full_path(base, path).is_dir()).into(),
        ("getparent", [path]) => {
            Value::Directory(paths::directory_name(&paths::full_text(base, path)).into())
        }
        ("getfiles" | "getdirectories", [folder, rest @ ..]) if rest.len() < 3 => {
            let pattern =
                rest.first().copied().filter(|pattern| !matches!(*pattern, "" | "*.*")).unwrap_or("*");
            let is_deep =
                rest.get(1).is_some_and(|option| has_option(option, "AllDirectories") || *option == "1");
            let root = full_path(base, folder);
            let walk =
                walkdir::WalkDir::new(&root).min_depth(1).max_depth(if is_deep { usize::MAX } else { 1 });
            let mut found = Vec::new();
            for entry in walk.sort_by_file_name() {
                let entry = entry.map_err(|error| Error::io("list", &root, error))?;
                let is_wanted = entry.path().is_dir() == (name == "getdirectories");
                if is_wanted
                    && name_matches(pattern, &entry.file_name().to_string_lossy(), cfg!(target_os = "linux"))
                {
                    let below = entry.path().strip_prefix(&root).unwrap_or(entry.path());
                    found.push(paths::combine([*folder, &paths::text_of(below)]));
                }
            }
            Value::list(found)
        }
        _ => return Ok(None),
    }))
}

pub(super) fn directory_member(path: &str, name: &str, args: &[&str]) -> Option<Value> {
    Some(match (name, args) {
        ("fullname", []) => path.into(),
        ("name", []) => paths::split_file(path).1.into(),
        ("parent", []) => Value::Directory(paths::directory_name(path).into()),
        ("exists", []) => Path::new(path).is_dir().into(),
        _ => return None,
    })
}
