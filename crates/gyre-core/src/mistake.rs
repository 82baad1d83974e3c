//! Helps an error message point at what a person typed.

/// The line and column of a byte offset. Both count from 1, and columns count characters.
pub fn position(text: &str, offset: usize) -> (u32, u32) {
    let before = &text[..text.floor_char_boundary(offset)];
    let last_line = before.rsplit('\n').next().unwrap_or_default();
    (before.matches('\n').count() as u32 + 1, last_line.chars().count() as u32 + 1)
}

/// Names the known word that `typed` is close to, or else all of them.
pub fn suggestion(typed: &str, known: &[&str]) -> String {
    let letters = |word: &str| word.to_lowercase().replace(['_', '-'], "");
    let typed = letters(&typed.chars().take(100).collect::<String>());
    let closest = known
        .iter()
        .map(|word| (strsim::jaro_winkler(&typed, &letters(word)), word))
        .filter(|(likeness, _)| *likeness > 0.82)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match closest {
        Some((_, word)) => format!("did you mean `{word}`?"),
        None => format!("expected one of `{}`", known.join("`, `")),
    }
}
