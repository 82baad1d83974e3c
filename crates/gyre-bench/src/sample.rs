//! Made-up tests, with names of a realistic length.

use gyre_results::{Detail, Outcome, TestCase};

pub fn name(index: usize) -> String {
    format!("{}.ConvergesWithinTolerance(step: {index})", class(index))
}

fn class(index: usize) -> String {
    format!("Rocket.Guidance.Tests.Trajectory{}Tests", index / 40)
}

pub fn case(index: usize, outcome: Outcome) -> TestCase {
    let class = class(index);
    let detail = || Detail {
        message: format!("Assert.Equal() Failure\nExpected: <{index}>\nActual: \"none\""),
        stack: format!("   at {class}.Converges(Int32 step) in /src/Trajectory.cs:line 42\n").repeat(8),
        output: "stage separated\n".repeat(10),
        ..Detail::default()
    };
    TestCase {
        name: name(index),
        display_name: None,
        class: Some(class.as_str().into()),
        assembly: Some("Rocket.Guidance.Tests".into()),
        outcome,
        seconds: (index % 977) as f64 / 1000.0,
        detail: (outcome != Outcome::Passed).then(|| Box::new(detail())),
    }
}
