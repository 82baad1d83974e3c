//! Property functions: the parts of .NET's library that MSBuild lets a project call.
//!
//! Each module matches on the member's name in lower case and on its arguments. What none of them matches is
//! reported as unsupported, never guessed at.

mod files;
mod intrinsic;
mod number;
mod regex;
mod string;
pub(crate) mod time;
pub(crate) mod version;

use std::borrow::Cow;
use std::sync::Arc;

use self::version::Version;
use crate::error::{Error, Result, bail, quoted};
use crate::escape::{escape, unescape};
use crate::expand::Expander;

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Null,
    Text(String),
    /// Text that goes back into the project as it is.
    Escaped(Arc<str>),
    Bool(bool),
    Integer(i64),
    Float(f64),
    List(Vec<Value>),
    Version(Version),
    /// In ticks of 100 ns.
    TimeSpan(i64),
    DateTime(jiff::civil::DateTime),
    Guid(uuid::Uuid),
    Directory(String),
    Match(regex::Match),
    Groups(regex::Match),
}

/// `None`: no such member takes these arguments.
type Outcome = Result<Option<Value>>;

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl Value {
    fn count(count: usize) -> Self {
        Self::Integer(count as i64)
    }

    fn list<T: Into<Value>>(values: impl IntoIterator<Item = T>) -> Self {
        Self::List(values.into_iter().map(Into::into).collect())
    }

    /// What `ToString()` gives.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Null => "".into(),
            Self::Text(text) | Self::Directory(text) => text.into(),
            Self::Escaped(text) => unescape(text),
            Self::Bool(truth) => if *truth { "True" } else { "False" }.into(),
            Self::Integer(number) => number.to_string().into(),
            Self::Float(number) => number::float_text(*number).into(),
            Self::List(values) => values.iter().map(Self::text).collect::<Vec<_>>().join(";").into(),
            Self::Version(version) => version.to_string().into(),
            Self::TimeSpan(ticks) => time::span_text(*ticks).into(),
            Self::DateTime(time) => time.strftime("%m/%d/%Y %H:%M:%S").to_string().into(),
            Self::Guid(guid) => guid.to_string().into(),
            Self::Match(found) | Self::Groups(found) => found.value().into(),
        }
    }

    /// The value as it enters a project: only a list has separators.
    pub fn escaped(&self) -> Cow<'_, str> {
        match self {
            Self::Escaped(text) => Cow::Borrowed(text),
            Self::Text(text) => escape(text),
            Self::List(values) => {
                let entries = values.iter().map(|value| escape(&value.text()).into_owned());
                entries.skip_while(String::is_empty).collect::<Vec<_>>().join(";").into()
            }
            other => other.text(),
        }
    }
}

fn integer(text: &str) -> Result<i64> {
    text.trim().parse().map_err(|_| Error::new(format!("{} is not a whole number", quoted(text))))
}

fn float(text: &str) -> Result<f64> {
    text.trim().replace(',', "").parse().map_err(|_| Error::new(format!("{} is not a number", quoted(text))))
}

/// Whether an argument such as `System.StringComparison.OrdinalIgnoreCase` names `option`.
fn has_option(argument: &str, option: &str) -> bool {
    argument.to_ascii_lowercase().contains(&option.to_ascii_lowercase())
}

/// The arguments as text, with arrays spread out as .NET's `params` does.
fn texts(arguments: &[Value]) -> Vec<Cow<'_, str>> {
    let spread = arguments.iter().flat_map(|value| match value {
        Value::List(values) => values.as_slice(),
        other => std::slice::from_ref(other),
    });
    spread.map(Value::text).collect()
}

fn unknown(member: &str, arguments: &[Value]) -> Error {
    Error::unsupported(format!("`{member}` with {} argument(s) is not a built-in function", arguments.len()))
}

pub(crate) fn call_static(
    expander: &Expander,
    type_name: &str,
    member: &str,
    arguments: &[Value],
) -> Result<Value> {
    let texts = texts(arguments);
    let texts: Vec<&str> = texts.iter().map(|text| &**text).collect();
    let (name, args) = (&*member.to_ascii_lowercase(), &texts[..]);
    let lower = type_name.to_ascii_lowercase();
    let outcome = match lower.strip_prefix("system.").unwrap_or(&lower) {
        "msbuild" => intrinsic::msbuild(expander, name, args),
        "string" if name == "format" && !args.is_empty() => {
            string::format(args[0], &arguments[1..]).map(|text| Some(text.into()))
        }
        "io.path" if name == "changeextension" && matches!(arguments, [_, Value::Null]) => {
            Ok(Some(args[0].strip_suffix(crate::paths::split_extension(args[0]).1).unwrap_or(args[0]).into()))
        }
        "string" => string::of_type(name, args),
        "char" => Ok(string::of_char(name, args)),
        "io.path" => Ok(files::path(expander.directory(), name, args)),
        "io.file" => files::file(expander.directory(), name, args),
        "io.directory" => files::directory(expander.directory(), name, args),
        "text.regularexpressions.regex" => regex::of_type(name, args),
        "timespan" => time::of_span_type(name, args),
        "datetime" => time::of_date_type(name, args),
        "version" => version::of_type(name, args),
        "math" => number::math(name, args),
        "convert" => number::convert(name, args),
        other => intrinsic::system(expander, other, name, args),
    };
    outcome?.ok_or_else(|| unknown(&format!("[{type_name}]::{member}"), arguments))
}

pub(crate) fn call_member(value: Value, member: &str, arguments: &[Value]) -> Result<Value> {
    let texts = texts(arguments);
    let texts: Vec<&str> = texts.iter().map(|text| &**text).collect();
    let lower = member.to_ascii_lowercase();
    let (name, args) = (lower.strip_prefix("get_").unwrap_or(&lower), &texts[..]);
    let outcome = match (&value, name, args) {
        (Value::Null, ..) => return Ok(Value::Null),
        (Value::List(values), ..) => list_member(values, name, args),
        (_, "tostring", []) => Ok(Some(value.text().into_owned().into())),
        (Value::Text(_) | Value::Escaped(_), ..) => string::member(&value.text(), name, args),
        (Value::Bool(_), "equals", [other]) => Ok(Some(value.text().eq_ignore_ascii_case(other).into())),
        (Value::Bool(_), ..) => Ok(None),
        (Value::Integer(_) | Value::Float(_), ..) => number::member(&value, name, args),
        (Value::Version(version), ..) => version.member(name, args),
        (Value::TimeSpan(ticks), ..) => time::span_member(*ticks, name, args),
        (Value::DateTime(time), ..) => time::date_member(*time, name, args),
        (Value::Guid(guid), ..) => Ok(intrinsic::guid_member(guid, name, args)),
        (Value::Directory(path), ..) => Ok(files::directory_member(path, name, args)),
        (Value::Match(found), ..) => Ok(found.member(name, args)),
        (Value::Groups(found), ..) => Ok(found.groups_member(name, args)),
    };
    outcome?.ok_or_else(|| unknown(member, arguments))
}

fn list_member(values: &[Value], name: &str, args: &[&str]) -> Outcome {
    Ok(Some(match (name, args) {
        ("length" | "count", []) => Value::count(values.len()),
        ("item" | "getvalue", [index]) => {
            match usize::try_from(integer(index)?).ok().and_then(|i| values.get(i)) {
                Some(value) => value.clone(),
                None => bail!("there is no entry {index} in a list of {}", values.len()),
            }
        }
        _ => return Ok(None),
    }))
}
