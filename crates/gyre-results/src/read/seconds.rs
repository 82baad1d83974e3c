//! Durations. One that makes no sense is zero: a test is never dropped over its time.

/// Reads `1.5`, `4.5e-05`, `0,014`, `2,503.1`, `2.503,1`, `1.5s` and `[d.]hh:mm:ss.fff`.
pub(super) fn parse(text: &str) -> f64 {
    let seconds = text.parse().ok().or_else(|| clock(text)).or_else(|| localized(text));
    seconds.filter(|seconds: &f64| seconds.is_finite() && *seconds > 0.0).unwrap_or(0.0)
}

fn clock(text: &str) -> Option<f64> {
    let (hours, rest) = text.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':')?;
    let (days, hours) = hours.split_once('.').unwrap_or(("0", hours));
    let whole = |text: &str| text.parse::<u32>().ok().map(f64::from);
    let seconds = seconds.parse().ok().or_else(|| localized(seconds))?;
    Some(((whole(days)? * 24.0 + whole(hours)?) * 60.0 + whole(minutes)?) * 60.0 + seconds)
}

/// The last dot or comma is the decimal point, and any before it group digits.
fn localized(text: &str) -> Option<f64> {
    let text = text.trim().trim_end_matches('s');
    let (whole, fraction) = text.rsplit_once(['.', ',']).unwrap_or((text, ""));
    let whole = whole.replace(|c: char| c.is_whitespace() || ".,'".contains(c), "");
    format!("{whole}.{}", fraction.trim_end()).parse().ok()
}
