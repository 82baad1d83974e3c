//! XHarness's option syntax, which is that of Mono.Options: `--name=v`, `-name:v`, `/name v` and `-nv`.

use std::path::{self, PathBuf};
use std::time::Duration;

use crate::exit::{Code, Result, bail};
use crate::log::Level;

#[derive(Clone, Copy, Debug)]
pub struct Opt {
    /// Its spellings, separated by `|`. The first is the one that messages use.
    pub names: &'static str,
    pub kind: Kind,
    pub help: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Switch,
    /// One of these words, attached to the name, or nothing.
    Optional(&'static [&'static str]),
    Choice(&'static [&'static str]),
    Text,
    Path,
    Integer,
    Duration,
    Pair,
}

pub const fn opt(names: &'static str, kind: Kind, help: &'static str) -> Opt {
    Opt { names, kind, help }
}

pub const HELP: Opt = opt("help|h", Kind::Switch, "Show this page");
pub const VERBOSITY: Opt = opt("verbosity|v", Kind::Optional(Level::NAMES), "How much to log; alone, Debug");
pub const DIAGNOSTICS: Opt = opt("diagnostics", Kind::Path, "Add a record of the command to this JSON file");
pub const OUTPUT: Opt = opt("output-directory|o", Kind::Path, "The folder for logs and results");
pub const TIMEOUT: Opt = opt("timeout", Kind::Duration, "The time limit, in seconds or as hh:mm:ss");
pub const LAUNCH_TIMEOUT: Opt =
    opt("launch-timeout|lt", Kind::Duration, "The time limit for starting (5 minutes)");
pub const JSON: Opt = opt("json", Kind::Switch, "Print JSON");
pub const EXPECTED_CODE: Opt = opt("expected-exit-code", Kind::Integer, "The app's code for success (0)");
pub const COVERAGE: Opt = opt("enable-coverage", Kind::Switch, "Collect code coverage");

pub const fn minutes(count: u64) -> Duration {
    Duration::from_secs(count * 60)
}

impl Opt {
    pub fn name(&self) -> &'static str {
        self.names.split('|').next().unwrap_or_default()
    }

    /// Checks a value, and gives it in the form that [`Args`] keeps.
    fn accept(&self, value: &str) -> Result<String> {
        let unless = |is_sound: bool, wanted: &str| {
            if is_sound { Ok(value.to_owned()) } else { Err(wanted.to_owned()) }
        };
        let accepted = match self.kind {
            Kind::Optional(_) if value.is_empty() => Ok(String::new()),
            Kind::Optional(words) | Kind::Choice(words) => {
                let word = words.iter().find(|word| word.eq_ignore_ascii_case(value.trim()));
                word.map(|word| word.to_string()).ok_or_else(|| format!("one of {}", words.join(", ")))
            }
            Kind::Switch | Kind::Text => Ok(value.to_owned()),
            Kind::Path => {
                path::absolute(value).map(|path| path.display().to_string()).map_err(|_| "a path".to_owned())
            }
            Kind::Integer => unless(value.trim().parse::<i32>().is_ok(), "a whole number"),
            Kind::Duration => unless(duration(value).is_some(), "seconds or [d.]hh:mm[:ss[.f]]"),
            Kind::Pair => unless(pair(value).is_some(), "KEY=VALUE"),
        };
        accepted.map_err(|wanted| {
            Code::INVALID_ARGUMENTS.because(format!("--{} takes {wanted}, not '{value}'", self.name()))
        })
    }
}

/// A command line whose values have all been checked.
#[derive(Debug, Default)]
pub struct Args {
    values: Vec<(&'static str, String)>,
    /// Words that are no known option.
    pub strays: Vec<String>,
    /// The words after `--`.
    pub rest: Vec<String>,
}

impl Args {
    pub fn parse(options: &[Opt], words: &[String]) -> Result<Self> {
        let mut args = Self::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            if word == "--" {
                args.rest = words.cloned().collect();
                break;
            }
            let Some(found) = recognise(options, word) else {
                args.strays.push(word.clone());
                continue;
            };
            for (option, attached) in found {
                let value = match (option.kind, attached) {
                    (_, Some(value)) => value,
                    (Kind::Switch | Kind::Optional(_), None) => "",
                    (_, None) => match words.next() {
                        Some(value) => value,
                        None => bail!(INVALID_ARGUMENTS, "--{} needs a value", option.name()),
                    },
                };
                args.values.push((option.names, option.accept(value)?));
            }
        }
        Ok(args)
    }

    pub fn all(&self, option: Opt) -> impl Iterator<Item = &str> {
        self.values.iter().filter(move |(names, _)| *names == option.names).map(|(_, value)| value.as_str())
    }

    pub fn text(&self, option: Opt) -> Option<&str> {
        self.all(option).last()
    }

    pub fn has(&self, option: Opt) -> bool {
        self.text(option).is_some()
    }

    /// The value of an option that the command lists as required.
    pub fn required(&self, option: Opt) -> &str {
        self.text(option).expect("required options are checked before a command runs")
    }

    pub fn path(&self, option: Opt) -> Option<PathBuf> {
        self.text(option).map(PathBuf::from)
    }

    pub fn integer(&self, option: Opt) -> Option<i32> {
        self.text(option)?.trim().parse().ok()
    }

    pub fn duration(&self, option: Opt, default: Duration) -> Duration {
        self.text(option).and_then(duration).unwrap_or(default)
    }

    pub fn pairs(&self, option: Opt) -> Result<Vec<(&str, &str)>> {
        let mut pairs: Vec<(&str, &str)> = Vec::new();
        for (key, value) in self.all(option).filter_map(pair) {
            if pairs.iter().any(|(earlier, _)| *earlier == key) {
                bail!(INVALID_ARGUMENTS, "--{} sets '{key}' twice", option.name());
            }
            pairs.push((key, value));
        }
        Ok(pairs)
    }

    pub fn output(&self) -> PathBuf {
        self.required(OUTPUT).into()
    }

    pub fn timeout(&self) -> Duration {
        self.duration(TIMEOUT, minutes(15))
    }

    pub fn expected_code(&self) -> i32 {
        self.integer(EXPECTED_CODE).unwrap_or(0)
    }
}

/// The options that one word sets, each with any value that is attached to it.
fn recognise<'a>(options: &[Opt], word: &'a str) -> Option<Vec<(Opt, Option<&'a str>)>> {
    let find = |name: &str| options.iter().copied().find(|option| option.names.split('|').any(|n| n == name));
    let body = ["--", "-", "/"].iter().find_map(|prefix| word.strip_prefix(prefix))?;
    let (name, value) = body.split_once(['=', ':']).map_or((body, None), |(name, value)| (name, Some(value)));
    if let Some(option) = find(name) {
        return Some(vec![(option, value)]);
    }
    if let Some(switch) = name.strip_suffix(['+', '-']).and_then(find).filter(|o| o.kind == Kind::Switch) {
        return Some(if name.ends_with('+') { vec![(switch, None)] } else { Vec::new() });
    }
    if word.strip_prefix('-') != Some(body) || body.is_empty() {
        return None;
    }
    let mut bundle = Vec::new();
    for (at, letter) in body.char_indices() {
        let (name, tail) = body[at..].split_at(letter.len_utf8());
        let option = find(name)?;
        if option.kind != Kind::Switch {
            bundle.push((option, Some(tail).filter(|tail| !tail.is_empty())));
            break;
        }
        bundle.push((option, None));
    }
    Some(bundle)
}

fn pair(text: &str) -> Option<(&str, &str)> {
    text.split_once('=').map(|(key, value)| (key.trim(), value.trim())).filter(|(key, _)| !key.is_empty())
}

/// Whole seconds, or a .NET `TimeSpan`.
fn duration(text: &str) -> Option<Duration> {
    let below = |digits: &str, limit: u64| digits.parse::<u64>().ok().filter(|number| *number < limit);
    let Some((head, tail)) = text.trim().split_once(':') else {
        return below(text.trim(), 1 << 31).map(Duration::from_secs);
    };
    let (days, hours) = head.split_once('.').unwrap_or(("0", head));
    let (minutes, seconds) = tail.split_once(':').unwrap_or((tail, "0"));
    let (seconds, fraction) = seconds.split_once('.').unwrap_or((seconds, "0"));
    let hours = below(days, 10_000)? * 24 + below(hours, 24)?;
    let whole = (hours * 60 + below(minutes, 60)?) * 60 + below(seconds, 60)?;
    let ticks = below(&format!("{fraction:0<7}"), 10_000_000).filter(|_| fraction.len() <= 7)?;
    Some(Duration::from_secs(whole) + Duration::from_nanos(ticks * 100))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const NAME: Opt = opt("name|n", Kind::Text, "");

    fn parse(words: &[&str]) -> Result<Args> {
        let words: Vec<String> = words.iter().map(|word| word.to_string()).collect();
        Args::parse(&[NAME, HELP, VERBOSITY, TIMEOUT], &words)
    }

    #[test]
    fn optional_values_must_be_attached() {
        let args = parse(&["-v", "Debug", "--", "--help", "--"]).unwrap();
        assert_eq!(args.text(VERBOSITY), Some(""));
        assert_eq!((args.strays, args.rest), (vec!["Debug".into()], vec!["--help".into(), "--".into()]));
        assert_eq!(parse(&["-hvtrace"]).unwrap().text(VERBOSITY), Some("Trace"));
    }

    #[test]
    fn durations_are_seconds_or_time_spans() {
        let cases = [("90", 90_000), ("10:30", 37_800_000), ("1.00:00:01", 86_401_000), ("0:0:1.5", 1500)];
        for (text, millis) in cases {
            assert_eq!(duration(text), Some(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1", "5m", "24:00", "0:60", "0:0:0:0", "99999999999999999999"] {
            assert_eq!(duration(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn every_spelling_gives_the_value(name in "(--|-|/)(name|n)", joint in "[=:]", value in ".*") {
            for words in [vec![&*format!("{name}{joint}{value}")], vec!["-nearlier", &name, &value]] {
                let args = parse(&words).unwrap();
                prop_assert_eq!(args.text(NAME), Some(&*value));
            }
        }

        #[test]
        fn a_refusal_names_its_option(word in "[-/]{0,2}(timeout|v|n|é)?[=:+-]?.{0,6}") {
            if let Err(failure) = parse(&[&word]) {
                prop_assert!(failure.message.starts_with("--"), "{}", failure.message);
            }
        }
    }
}
