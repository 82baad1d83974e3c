//! A large shared payload, on this machine.

use anyhow::Result;
use rustix::thread::{CapabilitySet, capabilities};

use crate::big_payload::BigPayload;
use crate::rig::{Rig, User};
use crate::stopwatch::medians;
use crate::table::{Goal, Row};

const TAR: &str = r#"tar -cf - -C "$1" . | zstd -q -T2 -3 -o payload.zst
                     mkdir copy
                     zstd -dc payload.zst | tar -xf - -C copy"#;

pub fn run(rig: &Rig) -> Result<Vec<Row>> {
    let payload = BigPayload::get(rig)?;
    let project = payload.quick_project();
    let has_zstd = rig.find("zstd").is_some();
    let baseline = |script| {
        let seconds = rig.seconds(rig.shell(script).arg(&payload.path))?;
        rig.remove(&["payload.zst", "copy"]).map(|()| seconds)
    };
    let [first, tar, changed, copy] = medians(rig.bench.rounds, || {
        rig.remove(&["home"])?;
        let first = project.run(rig)?.usage.seconds;
        let tar = if has_zstd { baseline(TAR)? } else { f64::NAN };
        payload.change_one_file()?;
        Ok([first, tar, project.run(rig)?.usage.seconds, baseline(r#"cp -r "$1" copy"#)?])
    })?;
    payload.thorough_project().run(rig)?;

    let may_mount = rig.user == User::Own && capabilities(None)?.effective.contains(CapabilitySet::SYS_ADMIN);
    let goal = Goal::Times(if may_mount { 0.5 } else { 0.75 });
    let work = format!("A shared payload of {}, first run", payload.label);
    Ok(vec![
        match has_zstd {
            true => Row::timed(&work, first, "`tar` and `zstd`, there and back", tar, goal),
            false => Row::not_run(&work, "zstd"),
        },
        payload.against_zip(rig, work, first, Goal::OneIn(10))?,
        Row::timed("That payload with one file changed", changed, "`cp -r`", copy, Goal::OneIn(5)),
    ])
}
