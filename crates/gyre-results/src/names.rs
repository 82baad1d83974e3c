//! One full name for a test, from the parts that each format gives.

/// What follows `class` and a dot, if `name` begins with them.
pub(crate) fn after_class<'a>(name: &'a str, class: &str) -> Option<&'a str> {
    name.strip_prefix(class)?.strip_prefix('.')
}

/// Splits `Method(x: 1)` before its arguments.
pub fn split_arguments(name: &str) -> (&str, &str) {
    name.split_at(name.find('(').filter(|_| name.ends_with(')')).unwrap_or(name.len()))
}

/// Whether a JUnit case's name already says all that its class would add.
pub(crate) fn includes_class(name: &str, class: &str) -> bool {
    name.strip_prefix(class).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', ':', '#']))
        // Mocha's reporter puts the bare title in `classname`, and the suites before it in `name`.
        || name.strip_suffix(class).is_some_and(|rest| rest.ends_with(' ') && class.contains(' '))
}

/// The name and display name of a .NET test, whose title may be qualified, bare or free text.
pub(crate) fn dotnet(class: &str, method: &str, title: String) -> (String, Option<String>) {
    if class.is_empty() || after_class(&title, class).is_some() {
        return (if title.is_empty() { method.to_owned() } else { title }, None);
    }
    let method = after_class(method, class).unwrap_or(method);
    let is_bare = title
        .strip_prefix(method)
        .is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with(['(', '<']));
    if is_bare || method.is_empty() {
        return ([class, ".", &title].concat(), None);
    }
    let arguments = if method.ends_with(')') { "" } else { split_arguments(&title).1 };
    ([class, ".", method, arguments].concat(), Some(title).filter(|title| !title.is_empty()))
}

/// `Unit.Tests` of `C:\bin\Unit.Tests.dll`.
pub(crate) fn assembly(path: &str) -> &str {
    let file = path.rsplit(['/', '\\']).next().unwrap_or(path);
    match file.rsplit_once('.') {
        Some((stem, ending)) if ending.eq_ignore_ascii_case("dll") || ending.eq_ignore_ascii_case("exe") => {
            stem
        }
        _ => file,
    }
}
