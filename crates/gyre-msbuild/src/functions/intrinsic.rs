//! `[MSBuild]::` functions, and .NET's small types about the machine.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::{Outcome, Value, float, integer, number, string, version};
use crate::error::{Error, bail, quoted};
use crate::escape::{escape, unescape};
use crate::expand::Expander;
use crate::paths::{self, full_path};

fn is_platform(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace("osx", "macos");
    name == std::env::consts::OS
}

pub(super) fn msbuild(expander: &Expander, name: &str, args: &[&str]) -> Outcome {
    let base = expander.directory();
    let above =
        |start: &Path, file: &str| start.ancestors().find(|dir| dir.join(file).is_file()).map(Path::to_owned);
    Ok(Some(match (name, args) {
        ("escape", [text]) => Value::Escaped(escape(text).into()),
        ("unescape", [text]) => Value::Escaped(unescape(text).into()),
        ("valueordefault", [value, default]) => (*if value.is_empty() { default } else { value }).into(),
        ("ensuretrailingslash", [path]) => paths::with_trailing_slash(paths::native(path).into()).into(),
        ("normalizepath" | "normalizedirectory", parts) => {
            let Some(last) = parts.iter().rfind(|part| !part.is_empty()) else { bail!("the path is empty") };
            // MSBuild resolves `..` first, and only then takes a backslash for a separator.
            let full = paths::resolve_dots(&parts.iter().fold(base.to_owned(), |path, part| path.join(part)));
            let full = paths::native(&paths::text_of(&full)).into_owned();
            if name == "normalizepath" && !last.ends_with(paths::SLASHES) {
                full
            } else {
                paths::with_trailing_slash(full)
            }
            .into()
        }
        ("makerelative", [from, to]) => {
            let from = full_path(base, from);
            let full = full_path(&from, to);
            match paths::relative(&from, &full) {
                _ if from.iter().zip(&full).take(2).any(|(a, b)| a != b) => {
                    paths::full_text(&from, to).into()
                }
                same if same.is_empty() => ".".into(),
                way if to.ends_with(paths::SLASHES) => paths::with_trailing_slash(way).into(),
                way => way.into(),
            }
        }
        ("getdirectorynameoffileabove", [start, file]) => {
            above(&full_path(base, start), file).as_deref().map(paths::text_of).unwrap_or_default().into()
        }
        ("getpathoffileabove", [file, start @ ..]) if start.len() < 2 => {
            let here = expander.location.file().parent().unwrap_or(base);
            let folder = above(&start.first().map_or(here.to_owned(), |start| full_path(base, start)), file);
            folder.map(|folder| paths::text_of(&folder.join(file))).unwrap_or_default().into()
        }
        ("fileexists", [path]) => full_path(base, path).is_file().into(),
        ("directoryexists", [path]) => (!path.is_empty() && full_path(base, path).is_dir()).into(),
        ("isosplatform", [platform]) => is_platform(platform).into(),
        ("isosunixlike", []) => cfg!(unix).into(),
        ("isosbsdlike", []) => std::env::consts::OS.ends_with("bsd").into(),
        ("isrunningfromvisualstudio", []) => false.into(),
        ("arefeaturesenabled", [_]) => true.into(),
        ("getregistryvalue" | "getregistryvaluefromview", _) if cfg!(unix) => Value::Null,
        ("converttobase64", [text]) => BASE64_STANDARD.encode(text).into(),
        ("convertfrombase64", [text]) => match BASE64_STANDARD.decode(text) {
            Ok(bytes) => Value::Escaped(String::from_utf8_lossy(&bytes).into()),
            Err(_) => bail!("{} is not Base64", quoted(text)),
        },
        ("substringbyasciichars", [text, limits @ ..]) => {
            let ascii =
                |c: char| if (' '..='~').contains(&c) && !"\"<>|:*?\\/".contains(c) { c } else { '_' };
            return string::member(&text.chars().map(ascii).collect::<String>(), "substring", limits);
        }
        ("gettargetframeworkidentifier" | "gettargetframeworkversion", [framework]) => {
            let Some((identifier, version)) = target_framework(framework) else { return Ok(None) };
            if name.ends_with("version") { version.into() } else { identifier.into() }
        }
        (_, [a, b]) if name.starts_with("version") => {
            return version::compare(&name["version".len()..], a, b);
        }
        _ => return number::arithmetic(name, args),
    }))
}

/// The identifier and version of a name such as `net8.0-windows`, `netstandard2.0` or `net472`.
fn target_framework(name: &str) -> Option<(&'static str, String)> {
    let name = name.split('-').next()?.to_ascii_lowercase();
    let (family, version) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
    Some(match family {
        "netstandard" => (".NETStandard", version.to_owned()),
        "netcoreapp" | "net" if version.contains('.') => (".NETCoreApp", version.to_owned()),
        "net" => (".NETFramework", version.chars().map(String::from).collect::<Vec<_>>().join(".")),
        _ => return None,
    })
}

/// `type_name` is in lower case and has no `System.`.
pub(super) fn system(expander: &Expander, type_name: &str, name: &str, args: &[&str]) -> Outcome {
    let variable =
        |name: &str| expander.project.inherited.get(name).map_or(Value::Null, |value| (**value).into());
    Ok(Some(match (type_name.strip_prefix("runtime.interopservices.").unwrap_or(type_name), name, args) {
        ("environment", "getenvironmentvariable", [name]) => variable(name),
        ("environment", "expandenvironmentvariables", [text]) => {
            let (mut expanded, mut rest) = (String::new(), *text);
            while let Some((before, after)) = rest.split_once('%') {
                let known =
                    after.split_once('%').filter(|(name, _)| expander.project.inherited.contains(name));
                expanded.extend([before, &known.map_or("%".into(), |(name, _)| variable(name)).text()]);
                rest = known.map_or(after, |(_, rest)| rest);
            }
            (expanded + rest).into()
        }
        ("environment", "newline", []) => if cfg!(windows) { "\r\n" } else { "\n" }.into(),
        ("environment", "currentdirectory", []) => paths::text_of(expander.directory()).into(),
        ("environment", "processorcount", []) => {
            Value::count(std::thread::available_parallelism().map_or(1, usize::from))
        }
        ("environment", "is64bitoperatingsystem" | "is64bitprocess", []) => (usize::BITS == 64).into(),
        ("environment", "username", []) => variable(if cfg!(windows) { "USERNAME" } else { "USER" }),
        ("environment", "getfolderpath", [folder]) if folder.ends_with("UserProfile") => {
            variable(if cfg!(windows) { "USERPROFILE" } else { "HOME" })
        }
        ("operatingsystem", "iswindows" | "islinux" | "ismacos" | "isfreebsd", []) => {
            is_platform(&name[2..]).into()
        }
        ("operatingsystem" | "runtimeinformation", "isosplatform", [platform]) => {
            is_platform(platform).into()
        }
        ("osplatform", "windows" | "linux" | "osx" | "freebsd", []) | ("osplatform", "create", [_]) => {
            args.first().unwrap_or(&name).to_uppercase().into()
        }
        ("runtimeinformation", "osarchitecture" | "processarchitecture", []) => {
            match std::env::consts::ARCH {
                "x86_64" => "X64".into(),
                "aarch64" => "Arm64".into(),
                "powerpc64" => "Ppc64le".into(),
                other => (other[..1].to_uppercase() + &other[1..]).into(),
            }
        }
        ("guid", "newguid", []) => Value::Guid(uuid::Uuid::new_v4()),
        ("guid", "empty", []) => Value::Guid(uuid::Uuid::nil()),
        ("guid", "parse" | "new", [text]) => {
            Value::Guid(text.parse().map_err(|_| Error::new(format!("{} is not a GUID", quoted(text))))?)
        }
        ("int16" | "int32" | "int64" | "uint32" | "uint64", "parse", [text]) => {
            Value::Integer(integer(text)?)
        }
        ("int32", "maxvalue", []) => Value::Integer(i32::MAX.into()),
        ("int32", "minvalue", []) => Value::Integer(i32::MIN.into()),
        ("double" | "decimal" | "single", "parse", [text]) => Value::Float(float(text)?),
        ("boolean", "parse", _) => return number::convert("toboolean", args),
        (
            "stringcomparison"
            | "stringsplitoptions"
            | "io.searchoption"
            | "text.regularexpressions.regexoptions",
            _,
            [],
        ) => format!("{type_name}.{name}").into(),
        ("uri", "escapedatastring", [text]) => {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
            let encoded =
                |byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") };
            text.bytes().map(encoded).collect::<String>().into()
        }
        _ => return Ok(None),
    }))
}

pub(super) fn guid_member(guid: &uuid::Uuid, name: &str, args: &[&str]) -> Option<Value> {
    Some(Value::Text(match (name, args) {
        ("tostring", ["N" | "n"]) => guid.simple().to_string(),
        ("tostring", ["D" | "d"]) => guid.to_string(),
        ("tostring", ["B" | "b"]) => guid.braced().to_string(),
        _ => return None,
    }))
}
