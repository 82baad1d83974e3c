use std::{fs, io::Write};

use gyre_process::{CappedLog, SMALL_LOG_BYTES};
use proptest::{prelude::*, test_runner::RngSeed};

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn keeps_head_and_tail_and_only_grows(cap in 0..30_000usize, sizes in prop::collection::vec(0..9000usize, 0..8)) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let mut log = CappedLog::create(&path, cap as u64).unwrap();
        let mut all = Vec::new();
        for size in sizes {
            let chunk: Vec<u8> = (all.len()..all.len() + size).map(|at| (at % 251) as u8).collect();
            log.write_all(&chunk).unwrap();
            all.extend(chunk);
            prop_assert_eq!(&fs::read(&path).unwrap()[..], &all[..all.len().min(cap - cap / 2)]);
        }
        let summary = log.finish();
        let cut = all.len().saturating_sub(cap);
        if cut > 0 {
            let marker = format!("\ngyre: the log is over its limit; {cut} bytes were cut here\n");
            all.splice(cap - cap / 2..all.len() - cap / 2, marker.into_bytes());
        }
        prop_assert_eq!(&fs::read(&path).unwrap(), &all);
        prop_assert_eq!((summary.bytes, summary.cut), (all.len() as u64, cut as u64));
        prop_assert_eq!(summary.small, (all.len() <= SMALL_LOG_BYTES).then_some(all));
    }
}
