//! What a test is called in Azure DevOps.

use gyre_results::{TestCase, split_arguments};

/// The name that a test's rows share, and that its history is kept under.
pub(super) fn identity(case: &TestCase, fully_qualified: bool) -> &str {
    let name = case.display_name.as_ref().filter(|_| !fully_qualified).unwrap_or(&case.name);
    Some(split_arguments(name).0.trim_end()).filter(|base| !base.is_empty()).unwrap_or(name)
}

pub(super) fn title(case: &TestCase, fully_qualified: bool) -> String {
    let shown = case.display_name.as_ref().unwrap_or(&case.name);
    if !fully_qualified {
        return shown.clone();
    }
    let (full, (base, arguments)) = (identity(case, true), split_arguments(shown));
    let adds_nothing =
        full.strip_suffix(base.trim_end()).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    match arguments {
        _ if shown == full => full.to_owned(),
        _ if !adds_nothing => format!("{full} ({shown})"),
        "" => full.to_owned(),
        _ => format!("{full} {arguments}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn titles_take_the_manuals_three_forms() {
        for (name, display_name, plain, qualified) in [
            ("N.T.M", None, "N.T.M", "N.T.M"),
            ("N.T.M", Some("T.M"), "T.M", "N.T.M"),
            ("N.T.M(1, 2)", None, "N.T.M(1, 2)", "N.T.M (1, 2)"),
            ("N.T.M (\"net10.0\")", Some("M (\"net10.0\")"), "M (\"net10.0\")", "N.T.M (\"net10.0\")"),
            ("N.T.M", Some("My name"), "My name", "N.T.M (My name)"),
            ("N.T.AM", Some("M"), "M", "N.T.AM (M)"),
        ] {
            let case = TestCase {
                name: name.into(),
                display_name: display_name.map(Into::into),
                class: None,
                assembly: None,
                outcome: gyre_results::Outcome::Passed,
                seconds: 0.0,
                detail: None,
            };
            assert_eq!([title(&case, false), title(&case, true)], [plain, qualified]);
            assert!(
                qualified.starts_with(identity(&case, true)) && !identity(&case, true).contains(['(', ' '])
            );
        }
    }
}
