//! Which tests run.

use crate::TestInfo;

/// A test runs if it is included, by method or by class, and not excluded. With nothing included, all are.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Full names, as in `suite.math.adds`.
    pub methods: Vec<String>,
    pub classes: Vec<String>,
    pub excluded_methods: Vec<String>,
    pub excluded_classes: Vec<String>,
    pub excluded_categories: Vec<String>,
}

impl Filter {
    pub fn admits(&self, test: &TestInfo) -> bool {
        let name = test.name();
        let names =
            |methods: &[String], classes: &[String]| methods.contains(&name) || classes.contains(&test.class);
        let includes_all = self.methods.is_empty() && self.classes.is_empty();
        (includes_all || names(&self.methods, &self.classes))
            && !names(&self.excluded_methods, &self.excluded_classes)
            && !test.categories.iter().any(|category| self.excluded_categories.contains(category))
    }

    /// Reads `--method`, `--class`, `--skip-method`, `--skip-class` and `--skip-category`, with one dash or two
    /// and the value after `=` or as the next word. Other words are the app's own.
    pub fn from_arguments(words: impl IntoIterator<Item = String>) -> Self {
        let (mut filter, mut words) = (Self::default(), words.into_iter());
        while let Some(word) = words.next() {
            let (name, value) =
                word.split_once('=').map_or((&*word, None), |(name, value)| (name, Some(value)));
            let list = match name.strip_prefix("--").or(name.strip_prefix('-')) {
                Some("method" | "m") => &mut filter.methods,
                Some("class" | "c") => &mut filter.classes,
                Some("skip-method") => &mut filter.excluded_methods,
                Some("skip-class") => &mut filter.excluded_classes,
                Some("skip-category") => &mut filter.excluded_categories,
                _ => continue,
            };
            list.extend(value.map(str::to_owned).or_else(|| words.next()));
        }
        filter
    }
}

pub(crate) fn split(list: &str, separator: char) -> impl Iterator<Item = String> {
    list.split(separator).map(str::trim).filter(|entry| !entry.is_empty()).map(str::to_owned)
}
