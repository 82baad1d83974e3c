//! Items whose own payloads are nearly alike.

use std::fs;

use anyhow::Result;
use fastrand::Rng;

use crate::big_payload::program_bytes;
use crate::project::Project;
use crate::rig::{Rig, SLOTS};
use crate::stopwatch::medians;
use crate::table::{Goal, Row};

const ITEMS: usize = 200;
const FILES: usize = 200;
const OWN_FILES: usize = FILES / 20;
const FILE_BYTES: usize = 100_000;

pub fn run(rig: &Rig) -> Result<Vec<Row>> {
    let items = rig.bench.scaled(ITEMS).max(SLOTS);
    let (mut quick, mut thorough) = (Project::default(), Project::default());
    let mut rng = Rng::with_seed(2);
    for item in 0..items {
        let folder = rig.path(format!("payloads/{item}"));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("number"), format!("{item}\n"))?;
        for file in 1..FILES {
            let name = format!("library-{file}.dll");
            if item == 0 || file <= OWN_FILES {
                fs::write(folder.join(name), program_bytes(&mut rng, FILE_BYTES))?;
            } else {
                // Links save 4 GB of scratch. Both sides still make real copies.
                fs::hard_link(rig.path("payloads/0").join(&name), folder.join(name))?;
            }
        }
        quick.add(format!(r#"read number <number && test "$number" = {item}"#), Some(&folder));
        thorough.add(format!(r#"diff -r . "$PAYLOADS/{item}""#), Some(&folder));
    }

    quick.run(rig)?;
    let copy =
        format!(r#"ls payloads | xargs -n1 -P{SLOTS} sh -c 'cp -r payloads/$0 copy-$0 && rm -rf copy-$0'"#);
    let [second, copy] =
        medians(rig.bench.rounds, || Ok([quick.run(rig)?.usage.seconds, rig.seconds(&rig.shell(&copy))?]))?;
    thorough.run_with(rig, &[("PAYLOADS", rig.path("payloads").display().to_string())])?;

    let work = format!("{items} items, each with its own 20 MB in {FILES} files, 95% alike, second run");
    Ok(vec![Row::timed(work, second, "`cp -r` and `rm -rf`, two at a time", copy, Goal::OneIn(3))])
}
