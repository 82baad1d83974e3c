//! Adds a settled item to history.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use gyre_api::Result;
use gyre_core::ledger::{Ledger, Status};

use super::block;
use crate::db::{ToValue, Tx, Value, params};
use crate::rows::ItemKey;

/// Index keys have a limit, and test names, which include arguments, have none.
const MAX_KEY_BYTES: usize = 1000;
const TESTS_PER_INSERT: usize = 100;
/// One turn for all suites, since a transaction may come to several in any order.
const NEW_TESTS: &str = "new tests";

/// A name as history knows it.
pub(super) fn key(mut name: String) -> String {
    if name.len() > MAX_KEY_BYTES {
        let hash = blake3::hash(name.as_bytes()).to_hex();
        name.truncate(name.floor_char_boundary(MAX_KEY_BYTES - 20));
        name = format!("{name}…{}", &hash[..16]);
    }
    name
}

/// An item's tests, one for each name, in order of name.
#[derive(Default)]
pub(crate) struct Outcomes(Vec<(String, Status, f32)>);

impl Outcomes {
    pub fn of(ledger: Ledger) -> Self {
        let tests = ledger.into_tests().into_iter();
        let mut tests: Vec<_> =
            tests.map(|test| (key(test.case.name), test.status, test.case.seconds as f32)).collect();
        tests.sort_by(|a, b| a.0.cmp(&b.0));
        tests.dedup_by(|(name, status, seconds), kept| {
            let same = *name == kept.0;
            if same {
                kept.1 = std::cmp::max_by_key(kept.1, *status, |&status| block::code(status));
                kept.2 += *seconds;
            }
            same
        });
        Self(tests)
    }
}

pub(crate) fn scope(tx: &mut Tx<'_>, project: &str, queue: &str) -> Result<i64> {
    tx.execute(
        "INSERT INTO scopes (project, queue) VALUES (?1, ?2) ON CONFLICT DO NOTHING",
        params![project, queue],
    )?;
    tx.one("SELECT id FROM scopes WHERE project = ?1 AND queue = ?2", params![project, queue])
}

/// The expected seconds of those items that have run before.
pub(crate) fn estimates(tx: &mut Tx<'_>, scope: i64, names: &[&str]) -> Result<HashMap<String, f64>> {
    let sql = "SELECT name, seconds FROM estimates WHERE scope = ?1 AND name IN";
    Ok(tx.all_among(sql, scope, names)?.into_iter().collect())
}

pub(crate) fn record_estimate(tx: &mut Tx<'_>, item: ItemKey, seconds: f64) -> Result<()> {
    tx.execute(
        "INSERT INTO estimates (scope, name, seconds)
         VALUES ((SELECT scope FROM jobs WHERE id = ?1), (SELECT name FROM items WHERE job = ?1 AND ordinal = ?2), ?3)
         ON CONFLICT (scope, name) DO UPDATE SET seconds = ?3",
        params![item.job, item.ordinal, seconds],
    )
}

pub(crate) fn record_tests(tx: &mut Tx<'_>, item: ItemKey, Outcomes(tests): &Outcomes) -> Result<()> {
    if tests.is_empty() {
        return Ok(());
    }
    let suite_name = key(item.spec(tx)?.suite().to_owned());
    let find =
        "SELECT id, tests FROM suites WHERE scope = (SELECT scope FROM jobs WHERE id = ?1) AND name = ?2
                /*FOR KEY SHARE*/";
    // The update changes nothing, but it returns the row if another has just made it.
    let make = "INSERT INTO suites (scope, name) VALUES ((SELECT scope FROM jobs WHERE id = ?1), ?2)
                ON CONFLICT (scope, name) DO UPDATE SET tests = suites.tests RETURNING id, tests";
    let (suite, known): (i64, u64) = match tx.optional(find, params![item.job, suite_name])? {
        Some(suite) => suite,
        None => tx.take_turn(NEW_TESTS).and_then(|()| tx.one(make, params![item.job, suite_name]))?,
    };
    let names: Vec<&str> = tests.iter().map(|(name, ..)| name.as_str()).collect();
    let mut blocks: BTreeMap<u64, Vec<u8>> = BTreeMap::new();
    for (number, (name, status, seconds)) in numbers(tx, suite, known, &names)?.into_iter().zip(tests) {
        block::push(blocks.entry(number / block::TESTS).or_default(), number, *status, *seconds);
        if *status == Status::Flaky {
            let sql = "INSERT INTO flakes (suite, name, job, ordinal) VALUES (?1, ?2, ?3, ?4)";
            tx.execute(sql, params![suite, name, item.job, item.ordinal])?;
        }
    }
    blocks.into_iter().try_for_each(|(block, packed)| {
        tx.execute(
            "INSERT INTO outcomes (suite, block, job, ordinal, packed) VALUES (?1, ?2, ?3, ?4, ?5)",
            params![suite, block, item.job, item.ordinal, packed],
        )
    })
}

/// The number of each of the sorted `names` in a suite of `known` tests. New names get the next numbers.
fn numbers(tx: &mut Tx<'_>, suite: i64, known: u64, names: &[&str]) -> Result<Vec<u64>> {
    let mut found = vec![None; names.len()];
    if known > 0 {
        let sql = "SELECT name, number FROM tests WHERE suite = ?1 AND name IN";
        let mut expected = 0;
        for (name, number) in tx.all_among::<(String, u64)>(sql, suite, names)? {
            let index = if names.get(expected) == Some(&&*name) {
                Ok(expected)
            } else {
                names.binary_search(&&*name)
            };
            if let Ok(index) = index {
                (found[index], expected) = (Some(number), index + 1);
            }
        }
    }
    if found.contains(&None) {
        tx.take_turn(NEW_TESTS)?;
        let latest = tx.one("SELECT tests FROM suites WHERE id = ?1", params![suite])?;
        if latest != known {
            return numbers(tx, suite, latest, names);
        }
    }
    let mut new = Vec::new();
    let number = |(number, &name): (Option<u64>, _)| {
        number.unwrap_or_else(|| {
            new.push((name, known + new.len() as u64));
            known + new.len() as u64 - 1
        })
    };
    let numbers = found.into_iter().zip(names).map(number).collect();
    if !new.is_empty() {
        insert_tests(tx, suite, &new)?;
        tx.execute("UPDATE suites SET tests = ?2 WHERE id = ?1", params![suite, known + new.len() as u64])?;
    }
    Ok(numbers)
}

fn insert_tests(tx: &mut Tx<'_>, suite: i64, tests: &[(&str, u64)]) -> Result<()> {
    fn statement(rows: usize) -> String {
        let rows: Vec<_> = (1..=rows).map(|row| format!("(?1, ?{}, ?{})", 2 * row, 2 * row + 1)).collect();
        format!("INSERT INTO tests (suite, name, number) VALUES {}", rows.join(", "))
    }
    static MANY: LazyLock<String> = LazyLock::new(|| statement(TESTS_PER_INSERT));
    static ONE: LazyLock<String> = LazyLock::new(|| statement(1));
    let (full, rest) = tests.split_at(tests.len() - tests.len() % TESTS_PER_INSERT);
    full.chunks(TESTS_PER_INSERT).chain(rest.chunks(1)).try_for_each(|tests| {
        let values = tests.iter().flat_map(|(name, number)| [name.to_value(), number.to_value()]);
        let params: Vec<_> = std::iter::once(Value::Int(suite)).chain(values).collect();
        tx.execute(if tests.len() == 1 { &ONE } else { &MANY }, &params)
    })
}

pub(crate) fn forget_tests(tx: &mut Tx<'_>, item: ItemKey) -> Result<()> {
    tx.execute("DELETE FROM outcomes WHERE job = ?1 AND ordinal = ?2", params![item.job, item.ordinal])?;
    tx.execute("DELETE FROM flakes WHERE job = ?1 AND ordinal = ?2", params![item.job, item.ordinal])
}
