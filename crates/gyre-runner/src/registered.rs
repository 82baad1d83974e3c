//! The tests that the attribute has marked, anywhere in the program.

use std::any::Any;
use std::fmt::Debug;

use crate::{Outcome, Runner, TestInfo};

pub struct Test {
    module: &'static str,
    function: &'static str,
    category: Option<&'static str>,
    skip: Option<&'static str>,
    body: fn() -> Result<(), String>,
}

inventory::collect!(Test);

impl Test {
    pub const fn new(module: &'static str, function: &'static str, body: fn() -> Result<(), String>) -> Self {
        Self { module, function, category: None, skip: None, body }
    }

    pub const fn category(self, name: &'static str) -> Self {
        Self { category: Some(name), ..self }
    }

    pub const fn skip(self, reason: &'static str) -> Self {
        Self { skip: Some(reason), ..self }
    }
}

/// What a test may return.
pub trait TestResult {
    fn into_result(self) -> Result<(), String>;
}

impl TestResult for () {
    fn into_result(self) -> Result<(), String> {
        Ok(())
    }
}

impl<E: Debug> TestResult for Result<(), E> {
    fn into_result(self) -> Result<(), String> {
        self.map_err(|error| format!("{error:?}"))
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! register {
    ($function:ident; $($setting:ident = $value:expr),* $(,)?) => {
        $crate::inventory::submit! {
            $crate::Test::new(module_path!(), stringify!($function), || $crate::TestResult::into_result($function()))
                $(.$setting($value))*
        }
    };
}

/// The runner of marked tests, in the order of their names. A test's class is its module's path, with dots.
pub struct Registered(Vec<&'static Test>);

impl Registered {
    pub fn new() -> Self {
        let mut tests: Vec<_> = inventory::iter::<Test>.into_iter().collect();
        tests.sort_by_key(|test| (test.module, test.function));
        Self(tests)
    }
}

impl Default for Registered {
    fn default() -> Self {
        Self::new()
    }
}

impl Runner for Registered {
    fn tests(&self) -> Vec<TestInfo> {
        let describe = |test: &&Test| TestInfo {
            class: test.module.replace("::", "."),
            method: test.function.into(),
            categories: test.category.into_iter().map(str::to_owned).collect(),
        };
        self.0.iter().map(describe).collect()
    }

    fn run(&mut self, index: usize) -> Outcome {
        let test = self.0[index];
        if let Some(reason) = test.skip {
            return Outcome::Skipped(reason.into());
        }
        let result = std::panic::catch_unwind(test.body).unwrap_or_else(|payload| Err(message(&*payload)));
        result.map_or_else(Outcome::Failed, |()| Outcome::Passed)
    }
}

fn message(payload: &(dyn Any + Send)) -> String {
    let text =
        payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    text.unwrap_or("the test panicked").to_owned()
}
