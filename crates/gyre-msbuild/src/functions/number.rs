//! Arithmetic, `System.Math`, `System.Convert`, and numbers' own members.

use super::{Outcome, Value, float, integer};
use crate::error::{Error, Result, bail, quoted};

pub(super) fn float_text(number: f64) -> String {
    match format!("{number:E}").split_once('E').map(|(digits, power)| (digits, power.parse::<i32>())) {
        Some((digits, Ok(power))) if !(-4..15).contains(&power) => format!("{digits}E{power:+03}"),
        None if number.is_infinite() => if number > 0.0 { "Infinity" } else { "-Infinity" }.to_owned(),
        _ => number.to_string(),
    }
}

/// The arithmetic of `[MSBuild]::`: whole if both numbers are.
pub(super) fn arithmetic(name: &str, args: &[&str]) -> Outcome {
    if let ("bitwisenot", [a]) = (name, args) {
        return Ok(Some(Value::Integer(!integer(a)?)));
    }
    let [a, b] = args else { return Ok(None) };
    let bits = |operation: fn(i32, i32) -> i32| {
        Ok(Some(Value::Integer(operation(integer(a)? as i32, integer(b)? as i32).into())))
    };
    type Operations = (fn(i64, i64) -> Option<i64>, fn(f64, f64) -> f64);
    let (whole, fractional): Operations = match name {
        "add" => (|a, b| Some(a.wrapping_add(b)), |a, b| a + b),
        "subtract" => (|a, b| Some(a.wrapping_sub(b)), |a, b| a - b),
        "multiply" => (|a, b| Some(a.wrapping_mul(b)), |a, b| a * b),
        "divide" => (i64::checked_div, |a, b| a / b),
        "modulo" => (i64::checked_rem, |a, b| a % b),
        "bitwiseor" => return bits(|a, b| a | b),
        "bitwiseand" => return bits(|a, b| a & b),
        "bitwisexor" => return bits(|a, b| a ^ b),
        "leftshift" => return bits(|a, b| a.wrapping_shl(b as u32)),
        "rightshift" => return bits(|a, b| a.wrapping_shr(b as u32)),
        "rightshiftunsigned" => return bits(|a, b| (a as u32).wrapping_shr(b as u32) as i32),
        _ => return Ok(None),
    };
    Ok(Some(match (integer(a), integer(b)) {
        (Ok(a), Ok(b)) => Value::Integer(whole(a, b).ok_or_else(|| Error::new("division by zero"))?),
        _ => Value::Float(fractional(float(a)?, float(b)?)),
    }))
}

pub(super) fn math(name: &str, args: &[&str]) -> Outcome {
    let numbers = args.iter().map(|text| float(text)).collect::<Result<Vec<_>>>()?;
    Ok(Some(Value::Float(match (name, &numbers[..]) {
        ("pi", []) => std::f64::consts::PI,
        ("abs", [a]) => a.abs(),
        ("ceiling", [a]) => a.ceil(),
        ("floor", [a]) => a.floor(),
        ("truncate", [a]) => a.trunc(),
        ("round", [a]) => a.round_ties_even(),
        ("round", [a, digits]) => (a * 10f64.powf(*digits)).round_ties_even() / 10f64.powf(*digits),
        ("sqrt", [a]) => a.sqrt(),
        ("log", [a]) => a.ln(),
        ("log2", [a]) => a.log2(),
        ("log10", [a]) => a.log10(),
        ("max", [a, b]) => a.max(*b),
        ("min", [a, b]) => a.min(*b),
        ("pow", [a, b]) => a.powf(*b),
        ("clamp", [a, low, high]) => a.max(*low).min(*high),
        _ => return Ok(None),
    })))
}

pub(super) fn convert(name: &str, args: &[&str]) -> Outcome {
    Ok(Some(match (name, args) {
        ("toint16" | "toint32" | "toint64" | "touint32" | "touint64", [text]) => {
            Value::Integer(integer(text).or_else(|_| float(text).map(|f| f.round_ties_even() as i64))?)
        }
        ("toint32" | "toint64", [text, radix @ ("2" | "8" | "10" | "16")]) => {
            let number = i64::from_str_radix(text.trim_start_matches("0x"), integer(radix)? as u32);
            Value::Integer(
                number.map_err(|_| Error::new(format!("{} is not in base {radix}", quoted(text))))?,
            )
        }
        ("todouble" | "todecimal" | "tosingle", [text]) => Value::Float(float(text)?),
        ("toboolean", [text]) => match text.trim().to_ascii_lowercase().parse() {
            Ok(truth) => Value::Bool(truth),
            Err(_) => bail!("{} is neither true nor false", quoted(text)),
        },
        ("tostring", [text]) => (*text).into(),
        ("tostring", [text, "2"]) => format!("{:b}", integer(text)?).into(),
        ("tostring", [text, "16"]) => format!("{:x}", integer(text)?).into(),
        _ => return Ok(None),
    }))
}

pub(super) fn member(value: &Value, name: &str, args: &[&str]) -> Outcome {
    let number = float(&value.text())?;
    Ok(match (name, args) {
        ("equals", [other]) => Some((number == float(other)?).into()),
        ("compareto", [other]) => Some(Value::Integer(number.total_cmp(&float(other)?) as i64)),
        ("tostring", [style]) => styled(value, style).map(Value::Text),
        _ => None,
    })
}

/// The styles `D3`, `X2`, `F1` and `000.00`.
pub(super) fn styled(value: &Value, style: &str) -> Option<String> {
    let number = match *value {
        Value::Integer(whole) => whole as f64,
        Value::Float(number) => number,
        _ => return None,
    };
    if !style.is_empty() && style.bytes().all(|b| b == b'0' || b == b'.') {
        let decimals = style.split_once('.').map_or(0, |(_, decimals)| decimals.len());
        return (style.len() < 100).then(|| format!("{number:0width$.decimals$}", width = style.len()));
    }
    let (letter, digits) = style.split_at_checked(1)?;
    let digits = if digits.is_empty() { None } else { Some(usize::from(digits.parse::<u8>().ok()?)) };
    let width = digits.unwrap_or(0);
    Some(match (letter, value) {
        ("d" | "D", Value::Integer(whole)) => {
            format!("{whole:0width$}", width = width + usize::from(*whole < 0))
        }
        ("x", Value::Integer(whole)) => format!("{whole:0width$x}"),
        ("X", Value::Integer(whole)) => format!("{whole:0width$X}"),
        ("f" | "F", _) => format!("{number:.*}", digits.unwrap_or(2)),
        _ => return None,
    })
}
