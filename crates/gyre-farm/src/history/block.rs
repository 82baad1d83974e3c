//! The stored form of up to [`TESTS`] results: for each, its place in the block, its status, and its seconds
//! as a little-endian `f32`.

use gyre_core::ledger::Status;

pub(super) const TESTS: u64 = 128;
const ENTRY_BYTES: usize = 6;
/// A status is stored as its index here. Where one item has a name several times, the latest here stands for all.
const STATUSES: [Status; 5] =
    [Status::Skipped, Status::Passed, Status::Flaky, Status::Quarantined, Status::Failed];

pub(super) fn code(status: Status) -> u8 {
    STATUSES.iter().position(|&known| known == status).unwrap_or_default() as u8
}

pub(super) fn push(packed: &mut Vec<u8>, number: u64, status: Status, seconds: f32) {
    packed.extend([(number % TESTS) as u8, code(status)]);
    packed.extend(seconds.to_le_bytes());
}

/// Each result's place in the block, status and seconds.
pub(super) fn entries(packed: &[u8]) -> impl Iterator<Item = (u64, Status, f32)> {
    packed.as_chunks::<ENTRY_BYTES>().0.iter().filter_map(|&[place, code, seconds @ ..]| {
        Some((u64::from(place) % TESTS, *STATUSES.get(usize::from(code))?, f32::from_le_bytes(seconds)))
    })
}
