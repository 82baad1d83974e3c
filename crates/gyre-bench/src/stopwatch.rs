//! Times and peak memory.
//!
//! Linux counts a parent's memory towards the peak of the program that it starts, so a fresh, small copy of the
//! benchmark starts each measured program.

use std::process::{Command, ExitCode};
use std::time::Instant;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// Followed by the file to write the [`Usage`] to, and a command line.
pub const FLAG: &str = "--stopwatch";

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Usage {
    pub seconds: f64,
    /// The peak of the largest process in the tree.
    pub bytes: f64,
}

/// Acts as the stopwatch, if this process was started as one.
pub fn entry() -> Option<Result<ExitCode>> {
    let args: Vec<_> = std::env::args_os().collect();
    let [_, flag, report, program, args @ ..] = &args[..] else { return None };
    (flag == FLAG).then(|| {
        // An interrupt reaches the program too, and the clean-up must wait until it has ended.
        ctrlc::set_handler(|| {})?;
        let started = Instant::now();
        let status = Command::new(program).args(args).status();
        let seconds = started.elapsed().as_secs_f64();
        let status = status.with_context(|| format!("cannot start {}", program.display()))?;
        std::fs::write(report, serde_json::to_vec(&Usage { seconds, bytes: peak_of_children() })?)?;
        Ok(ExitCode::from(status.code().with_context(|| format!("it ended with {status}"))? as u8))
    })
}

fn peak_of_children() -> f64 {
    // SAFETY: `rusage` is plain numbers, and the call only writes to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    usage.ru_maxrss as f64 * 1024.0
}

pub fn time(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    work().map(|()| started.elapsed().as_secs_f64())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// The median of each figure that a round gives. A round measures all sides, so that they meet the same noise.
pub fn medians<const N: usize>(
    rounds: usize,
    mut round: impl FnMut() -> Result<[f64; N]>,
) -> Result<[f64; N]> {
    let rounds = (0..rounds).map(|_| crate::rig::check_interrupt().and_then(|()| round()));
    let rounds = rounds.collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|figure| median(rounds.iter().map(|round| round[figure]).collect())))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_figure_has_its_own_median() {
        let mut rounds = [[9.0, 1.0], [1.0, 2.0], [2.0, 30.0], [4.0, 3.0]].into_iter();
        assert_eq!(super::medians(4, || Ok(rounds.next().unwrap())).unwrap(), [3.0, 2.5]);
        assert_eq!(super::median(vec![9.0, 1.0, 2.0]), 2.0);
    }
}
