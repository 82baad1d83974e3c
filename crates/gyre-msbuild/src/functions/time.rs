//! `System.TimeSpan` and `System.DateTime`.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use super::{Outcome, Value, float, integer};
use crate::error::{Error, Result, quoted};

const SECOND: i64 = 10_000_000;
/// Each unit with its ticks, and how many of it make the next larger one.
const UNITS: [(&str, i64, i64); 6] = [
    ("days", 86_400 * SECOND, i64::MAX),
    ("hours", 3600 * SECOND, 24),
    ("minutes", 60 * SECOND, 60),
    ("seconds", SECOND, 60),
    ("milliseconds", SECOND / 1000, 1000),
    ("ticks", 1, i64::MAX),
];

fn unit(name: &str) -> Option<(i64, i64)> {
    UNITS.iter().find(|(unit, ..)| *unit == name).map(|&(_, ticks, limit)| (ticks, limit))
}

/// Reads .NET's `[-]d` or `[-][d.]hh:mm[:ss[.fffffff]]`, and gives seconds.
pub fn parse_time_span(text: &str) -> Option<f64> {
    parse_ticks(text).map(|ticks| ticks as f64 / SECOND as f64)
}

fn parse_ticks(text: &str) -> Option<i64> {
    let (sign, text) = text.trim().strip_prefix('-').map_or((1, text.trim()), |text| (-1, text));
    let number = |text: &str| text.bytes().all(|b| b.is_ascii_digit()).then(|| text.parse::<i64>().ok())?;
    let mut fields: Vec<_> = text.split(':').collect();
    let mut fraction = 0;
    if let [_, _, .., last] = &mut fields[..]
        && let Some((seconds, digits)) = last.split_once('.')
    {
        fraction = number(digits)? * 10i64.pow(7u32.checked_sub(digits.len() as u32)?);
        *last = seconds;
    }
    match (fields[0].split_once('.'), fields.len()) {
        (Some((days, hours)), 2 | 3) => drop(fields.splice(..1, [days, hours])),
        // .NET reads `24:00:00` as 24 days.
        (None, 3) if number(fields[0])? > 23 && fraction == 0 => {}
        (None, 2 | 3) => fields.insert(0, "0"),
        (None, 1 | 4) => {}
        _ => return None,
    }
    let add = |total: i64, (field, (_, ticks, limit))| {
        total.checked_add(number(field).filter(|&count| count < limit)?.checked_mul(ticks)?)
    };
    fields.into_iter().zip(UNITS).try_fold(fraction, add).map(|ticks| sign * ticks)
}

fn span(text: &str) -> Result<i64> {
    parse_ticks(text)
        .ok_or_else(|| Error::new(format!("{} is not a time span such as 01:30:00", quoted(text))))
}

pub(super) fn span_text(ticks: i64) -> String {
    let [days, hours, minutes, seconds, ..] =
        UNITS.map(|(_, unit, limit)| (ticks / unit % limit).unsigned_abs());
    let sign = if ticks < 0 { "-" } else { "" };
    let days = if days > 0 { format!("{days}.") } else { String::new() };
    let fraction =
        if ticks % SECOND != 0 { format!(".{:07}", (ticks % SECOND).abs()) } else { String::new() };
    format!("{sign}{days}{hours:02}:{minutes:02}:{seconds:02}{fraction}")
}

pub(super) fn of_span_type(name: &str, args: &[&str]) -> Outcome {
    Ok(Some(Value::TimeSpan(match (name, args, name.strip_prefix("from").and_then(unit)) {
        (_, [count], Some((ticks, _))) => (float(count)? * ticks as f64) as i64,
        ("zero", [], _) => 0,
        ("parse", [text], _) => span(text)?,
        ("new", [ticks], _) => integer(ticks)?,
        ("new", [_, _, _, ..], _) => {
            let units = &UNITS[usize::from(args.len() == 3)..];
            let parts =
                args.iter().zip(units).map(|(count, (_, ticks, _))| Ok(float(count)? * *ticks as f64));
            parts.sum::<Result<f64>>()? as i64
        }
        _ => return Ok(None),
    })))
}

pub(super) fn span_member(ticks: i64, name: &str, args: &[&str]) -> Outcome {
    Ok(Some(match (name, args, unit(name.strip_prefix("total").unwrap_or(name))) {
        (_, [], Some((unit, _))) if name.starts_with("total") => Value::Float(ticks as f64 / unit as f64),
        (_, [], Some((unit, limit))) => Value::Integer(ticks / unit % limit),
        ("add", [other], _) => Value::TimeSpan(ticks.saturating_add(span(other)?)),
        ("subtract", [other], _) => Value::TimeSpan(ticks.saturating_sub(span(other)?)),
        ("multiply", [factor], _) => Value::TimeSpan((ticks as f64 * float(factor)?).round() as i64),
        ("divide", [factor], _) => Value::TimeSpan((ticks as f64 / float(factor)?).round() as i64),
        ("compareto", [other], _) => Value::Integer(ticks.cmp(&span(other)?) as i64),
        ("tostring", ["c"], _) => span_text(ticks).into(),
        ("tostring", [style], _) => {
            let part = |letter| UNITS.iter().zip("dhms".chars()).find(|(_, own)| *own == letter);
            let field = |letter, width| {
                part(letter).map(|((_, unit, limit), _)| format!("{:0width$}", ticks / unit % limit))
            };
            styled(style, field).into()
        }
        _ => return Ok(None),
    }))
}

pub(super) fn of_date_type(name: &str, args: &[&str]) -> Outcome {
    Ok(Some(Value::DateTime(match (name, args) {
        ("now", []) => ZonedDateTime::now().datetime(),
        ("today", []) => ZonedDateTime::now().datetime().start_of_day(),
        ("utcnow", []) => TimeZone::UTC.to_datetime(Timestamp::now()),
        ("parse", [text]) => match text.trim().parse() {
            Ok(time) => time,
            Err(_) => return Err(Error::unsupported(format!("{} is not an ISO 8601 date", quoted(text)))),
        },
        _ => return Ok(None),
    })))
}

pub(super) fn date_member(time: DateTime, name: &str, args: &[&str]) -> Outcome {
    let whole = |number: i16| Value::Integer(number.into());
    Ok(Some(match (name, args, name.strip_prefix("add").and_then(unit)) {
        (_, [count], Some((ticks, _))) => {
            let duration = SignedDuration::try_from_secs_f64(float(count)? * ticks as f64 / SECOND as f64);
            let later = duration.and_then(|duration| time.checked_add(duration));
            Value::DateTime(later.map_err(|error| Error::new(error.to_string()))?)
        }
        ("year", [], _) => whole(time.year()),
        ("month", [], _) => whole(time.month().into()),
        ("day", [], _) => whole(time.day().into()),
        ("hour", [], _) => whole(time.hour().into()),
        ("minute", [], _) => whole(time.minute().into()),
        ("second", [], _) => whole(time.second().into()),
        ("millisecond", [], _) => whole(time.millisecond()),
        ("dayofyear", [], _) => whole(time.day_of_year()),
        ("dayofweek", [], _) => time.strftime("%A").to_string().into(),
        ("date", [], _) => Value::DateTime(time.start_of_day()),
        ("ticks", [], _) => Value::Integer(
            (time.duration_since(DateTime::constant(1, 1, 1, 0, 0, 0, 0)).as_nanos() / 100) as i64,
        ),
        ("tostring", [style], _) => {
            let style = match *style {
                "s" => "yyyy-MM-ddTHH:mm:ss",
                "u" => "yyyy-MM-dd HH:mm:ssZ",
                "o" | "O" => "yyyy-MM-ddTHH:mm:ss.fffffff",
                "d" => "MM/dd/yyyy",
                standard if standard.len() < 2 => return Ok(None),
                custom => custom,
            };
            styled(style, |letter, width| date_field(time, letter, width)).into()
        }
        _ => return Ok(None),
    }))
}

fn date_field(time: DateTime, letter: char, width: usize) -> Option<String> {
    let directive = match (letter, width) {
        ('y', 1 | 2) => "%y",
        ('y', _) => "%Y",
        ('M', 3) => "%b",
        ('M', 4..) => "%B",
        ('d', 3) => "%a",
        ('d', 4..) => "%A",
        ('t', _) => "%p",
        ('f', _) => return Some(format!("{:09}", time.subsec_nanosecond())[..width.min(7)].to_owned()),
        _ => {
            let (_, directive) = "MdHhms".chars().zip("mdHIMS".chars()).find(|(own, _)| *own == letter)?;
            &format!("%{}{directive}", if width == 1 { "-" } else { "" })
        }
    };
    Some(time.strftime(directive).to_string())
}

/// Applies a custom format, in which each run of one letter is a field if `field` knows the letter.
fn styled(style: &str, field: impl Fn(char, usize) -> Option<String>) -> String {
    let (mut text, mut letters) = (String::new(), style.chars().peekable());
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => text.extend(letters.next()),
            '\'' | '"' => text.extend(letters.by_ref().take_while(|&next| next != letter)),
            _ => {
                let width = 1 + std::iter::from_fn(|| letters.next_if_eq(&letter)).count();
                text += &field(letter, width.min(9)).unwrap_or_else(|| letter.to_string().repeat(width));
            }
        }
    }
    text
}
