//! `System.String` and `System.Char`. Positions count UTF-16 units, as they do in .NET.

use super::{Outcome, Value, has_option, integer, number};
use crate::error::{Result, bail, quoted};
use crate::expand::check_length;

fn units(text: &str) -> Vec<u16> {
    text.encode_utf16().collect()
}

/// The range of `count` units from `start`, or of all that follow it.
fn range(text: &[u16], start: &str, count: Option<&&str>) -> Result<std::ops::Range<usize>> {
    let (start, length) = (integer(start)?, text.len() as i64);
    let end = count.map_or(Ok(length), |count| integer(count).map(|count| start.saturating_add(count)))?;
    if start < 0 || end < start || end > length {
        bail!("positions {start} to {end} are outside {}", quoted(&String::from_utf16_lossy(text)));
    }
    Ok(start as usize..end as usize)
}

fn is_comparison(argument: &str) -> bool {
    ["Ordinal", "Culture"].iter().any(|word| has_option(argument, word))
}

/// Folds case if the arguments end in a `StringComparison` that says so, and gives the other arguments.
fn comparing<'a>(args: &'a [&'a str], fixed: usize) -> (impl Fn(&str) -> String, &'a [&'a str]) {
    let option = args.last().filter(|last| args.len() > fixed && is_comparison(last));
    let ignores_case = option.is_some_and(|option| has_option(option, "IgnoreCase"));
    let fold = move |text: &str| if ignores_case { upper(text) } else { text.to_owned() };
    (fold, &args[..args.len() - usize::from(option.is_some())])
}

/// .NET maps letters one to one, so `ß` stays.
fn upper(text: &str) -> String {
    text.chars()
        .map(|c| if c.to_uppercase().len() == 1 { c.to_uppercase().next().unwrap_or(c) } else { c })
        .collect()
}

pub(super) fn member(text: &str, name: &str, args: &[&str]) -> Outcome {
    let trimmed =
        |c: char| if args.is_empty() { c.is_whitespace() } else { args.iter().any(|set| set.contains(c)) };
    Ok(Some(match (name, args) {
        ("length", []) => Value::count(text.encode_utf16().count()),
        ("tolower" | "tolowerinvariant", []) => text.to_lowercase().into(),
        ("toupper" | "toupperinvariant", []) => upper(text).into(),
        ("clone" | "normalize", []) => text.into(),
        ("trim", _) => text.trim_matches(trimmed).into(),
        ("trimstart", _) => text.trim_start_matches(trimmed).into(),
        ("trimend", _) => text.trim_end_matches(trimmed).into(),
        ("tochararray", []) => Value::list(text.chars().map(String::from)),
        ("split", _) => split(text, args),
        ("item" | "chars", [index]) => return member(text, "substring", &[index, "1"]),
        ("substring", [start, count @ ..]) if count.len() < 2 => {
            let text = units(text);
            String::from_utf16_lossy(&text[range(&text, start, count.first())?]).into()
        }
        ("remove", [start, count @ ..]) if count.len() < 2 => splice(text, start, count.first(), "")?,
        ("insert", [start, inserted]) => splice(text, start, Some(&"0"), inserted)?,
        ("padleft" | "padright", [width, fill @ ..]) if fill.len() < 2 => {
            let missing = usize::try_from(integer(width)?).unwrap_or(0).saturating_sub(units(text).len());
            let padding = repeat(fill.first().unwrap_or(&" "), missing)?;
            if name == "padleft" { padding + text } else { text.to_owned() + &padding }.into()
        }
        ("replace", [old, new, option @ ..]) if option.len() < 2 => replace(text, old, new, option)?.into(),
        ("replacelineendings", [ending]) => text.replace("\r\n", "\n").replace(['\r', '\n'], ending).into(),
        ("indexofany" | "lastindexofany", [_, ..]) => {
            let (text, wanted) = (units(text), units(&args.concat()));
            let mut found = (0..text.len()).filter(|&index| wanted.contains(&text[index]));
            position(if name == "indexofany" { found.next() } else { found.next_back() })
        }
        _ => return search(text, name, args),
    }))
}

fn position(index: Option<usize>) -> Value {
    index.map_or(Value::Integer(-1), Value::count)
}

fn search(text: &str, name: &str, args: &[&str]) -> Outcome {
    let (fold, args) = comparing(args, 1);
    let Some((other, limits)) = args.split_first() else { return Ok(None) };
    let (text, other) = (fold(text), fold(other));
    let unit_at = |text: &str, byte: usize| text[..byte].encode_utf16().count();
    Ok(Some(match (name, limits) {
        ("contains", []) => text.contains(&other).into(),
        ("startswith", []) => text.starts_with(&other).into(),
        ("endswith", []) => text.ends_with(&other).into(),
        ("equals", []) => (text == other).into(),
        ("compareto", []) => Value::Integer(alphabetical(&text, &other)),
        ("indexof", [] | [_] | [_, _]) => {
            let all = units(&text);
            let range = range(&all, limits.first().unwrap_or(&"0"), limits.get(1))?;
            let part = String::from_utf16_lossy(&all[range.clone()]);
            position(part.find(&other).map(|byte| range.start + unit_at(&part, byte)))
        }
        ("lastindexof", [] | [_]) => {
            let all = units(&text);
            let end =
                limits.first().map_or(Ok(all.len()), |last| range(&all, last, None).map(|r| r.start + 1))?;
            let part = String::from_utf16_lossy(&all[..end.min(all.len())]);
            position(part.rfind(&other).map(|byte| unit_at(&part, byte)))
        }
        _ => return Ok(None),
    }))
}

/// Close to .NET's order for the invariant culture: letters first, then small before capital.
fn alphabetical(a: &str, b: &str) -> i64 {
    a.to_lowercase().cmp(&b.to_lowercase()).then_with(|| b.cmp(a)) as i64
}

fn repeat(text: &str, times: usize) -> Result<String> {
    check_length(text.len().saturating_mul(times)).map(|()| text.repeat(times))
}

fn splice(text: &str, start: &str, count: Option<&&str>, inserted: &str) -> Result<Value> {
    let mut text = units(text);
    text.splice(range(&text, start, count)?, inserted.encode_utf16());
    Ok(String::from_utf16_lossy(&text).into())
}

fn replace(text: &str, old: &str, new: &str, option: &[&str]) -> Result<String> {
    if old.is_empty() {
        bail!("the text to replace is empty");
    }
    let ignores_case = option.iter().any(|option| has_option(option, "IgnoreCase"));
    let fold = |text: &str| if ignores_case { text.to_ascii_lowercase() } else { text.to_owned() };
    let (mut replaced, mut end) = (String::new(), 0);
    for (start, _) in fold(text).match_indices(&fold(old)) {
        replaced.extend([&text[end..start], new]);
        check_length(replaced.len())?;
        end = start + old.len();
    }
    Ok(replaced + &text[end..])
}

fn split(text: &str, args: &[&str]) -> Value {
    let is_option = |argument: &&str| {
        ["SplitOptions", "EmptyEntries", "TrimEntries"].iter().any(|w| has_option(argument, w))
    };
    let (options, separators): (Vec<&str>, Vec<&str>) = args.iter().copied().partition(is_option);
    let option = |name| options.iter().any(|option| has_option(option, name));
    let pieces: Vec<_> = match separators[..] {
        [] => text.split(char::is_whitespace).collect(),
        [whole] if !options.is_empty() && !whole.is_empty() => text.split(whole).collect(),
        _ => text.split(|c| separators.iter().any(|set| set.contains(c))).collect(),
    };
    let pieces = pieces.into_iter().map(|piece| if option("TrimEntries") { piece.trim() } else { piece });
    Value::list(pieces.filter(|piece| !(piece.is_empty() && option("RemoveEmptyEntries"))))
}

pub(super) fn of_type(name: &str, args: &[&str]) -> Outcome {
    let (fold, compared) = comparing(args, 2);
    Ok(Some(match (name, args) {
        ("empty" | "new", []) => "".into(),
        ("copy" | "new" | "intern", [text]) => (*text).into(),
        ("new", [text, times]) => repeat(text, usize::try_from(integer(times)?).unwrap_or(0))?.into(),
        ("concat", _) => args.concat().into(),
        ("join", [separator, parts @ ..]) => {
            check_length(separator.len().saturating_mul(parts.len()))?;
            parts.join(separator).into()
        }
        ("isnullorempty", [] | [_]) => args.concat().is_empty().into(),
        ("isnullorwhitespace", [] | [_]) => args.concat().trim().is_empty().into(),
        ("equals", [a, b, ..]) if compared.len() == 2 => (fold(a) == fold(b)).into(),
        ("compare", [a, b, ..]) if compared.len() == 2 => Value::Integer(alphabetical(&fold(a), &fold(b))),
        ("compareordinal", [a, b]) => Value::Integer(a.cmp(b) as i64),
        _ => return Ok(None),
    }))
}

pub(super) fn format(template: &str, values: &[Value]) -> Result<String> {
    let (mut formatted, mut rest) = (String::new(), template);
    while let Some(brace) = rest.find(['{', '}']) {
        formatted.push_str(&rest[..brace]);
        let (opening, after) = rest[brace..].split_at(1);
        if let Some(after) = after.strip_prefix(opening) {
            formatted.push_str(opening);
            rest = after;
            continue;
        }
        let Some((hole, after)) = after.split_once('}') else { bail!("a brace in the format is not paired") };
        let (hole, style) = hole.split_once(':').unwrap_or((hole, ""));
        let (index, width) = hole.split_once(',').unwrap_or((hole, "0"));
        let Some(value) = usize::try_from(integer(index)?).ok().and_then(|index| values.get(index)) else {
            bail!("the format has no value for `{{{index}}}`");
        };
        let value = &*number::styled(value, style).unwrap_or_else(|| value.text().into_owned());
        let width = integer(width)?;
        let padding = repeat(" ", (width.unsigned_abs() as usize).saturating_sub(units(value).len()))?;
        formatted.extend(if width < 0 { [value, &padding] } else { [&padding, value] });
        check_length(formatted.len())?;
        rest = after;
    }
    Ok(formatted + rest)
}

pub(super) fn of_char(name: &str, args: &[&str]) -> Option<Value> {
    let c = match args {
        [text] => text.chars().next()?,
        [text, index] => text.chars().nth(index.parse().ok()?)?,
        _ => return None,
    };
    Some(match name {
        "isdigit" | "isnumber" => c.is_numeric().into(),
        "isletter" => c.is_alphabetic().into(),
        "isletterordigit" => c.is_alphanumeric().into(),
        "isupper" => c.is_uppercase().into(),
        "islower" => c.is_lowercase().into(),
        "iswhitespace" => c.is_whitespace().into(),
        "convertfromutf32" => char::from_u32(args[0].parse().ok()?)?.to_string().into(),
        _ => return None,
    })
}
