//! Error patterns, and names for the function numbers in stack traces.

use std::collections::HashMap;

use fancy_regex::Regex;

use crate::exit::{Code, Result, bail};
use crate::files;
use crate::options::{Args, Kind, Opt, opt};

const ERRORS: Opt = opt("error-patterns|p", Kind::Path, "A file of @text and %regex lines that mean a crash");
const MAP: Opt = opt("symbol-map|s", Kind::Path, "A file of NUMBER:NAME lines");
const FRAMES: Opt = opt("symbol-patterns", Kind::Path, "A file of regexes with a group named funcNum");
const SYMBOLICATOR: Opt = opt("symbolicator", Kind::Text, "Not loaded: the built-in symbolicator is used");
pub const OPTIONS: &[Opt] = &[ERRORS, MAP, FRAMES, SYMBOLICATOR];

const DEFAULT_FRAME: &str = r"(?<replaceSection>wasm-function\[(?<funcNum>\d+)\](:0x[0-9a-fA-F]+)?)";

/// Hands over each line of the file that `option` names, less comments. A line that is refused only warns.
fn each_line(
    args: &Args,
    option: Opt,
    mut take: impl FnMut(&str) -> std::result::Result<(), String>,
) -> Result {
    let Some(path) = args.path(option) else { return Ok(()) };
    let text = files::read_text(&path).map_err(|failure| Code::INVALID_ARGUMENTS.because(failure.message))?;
    for (at, line) in text.lines().enumerate() {
        let line = line.trim_start();
        if !line.is_empty()
            && !line.starts_with('#')
            && let Err(cause) = take(line)
        {
            warning!("Skipping {}:{}: {cause}", path.display(), at + 1);
        }
    }
    Ok(())
}

pub struct ErrorPatterns(Vec<Regex>);

impl ErrorPatterns {
    pub fn load(args: &Args) -> Result<Self> {
        let mut patterns = Vec::new();
        each_line(args, ERRORS, |line| {
            let source = match line.split_at_checked(1).filter(|(_, rest)| !rest.is_empty()) {
                Some(("@", text)) => fancy_regex::escape(text),
                Some(("%", regex)) => regex.into(),
                _ => return Err("a pattern is @text or %regex".into()),
            };
            patterns.push(Regex::new(&format!("(?i){source}")).map_err(|cause| cause.to_string())?);
            Ok(())
        })?;
        Ok(Self(patterns))
    }

    pub fn match_line(&self, line: &str) -> bool {
        self.0.iter().any(|pattern| pattern.is_match(line).unwrap_or(false))
    }
}

pub struct Symbols {
    names: HashMap<u32, String>,
    frames: Vec<Regex>,
}

impl Symbols {
    pub fn load(args: &Args) -> Result<Self> {
        if let Some(plugin) = args.text(SYMBOLICATOR).filter(|plugin| !plugin.contains("WasmSymbolicator")) {
            warning!("The .NET plug-in {plugin} is not loaded: the built-in symbolicator is used");
        }
        let (mut names, mut frames) = (HashMap::new(), Vec::new());
        each_line(args, MAP, |line| {
            let entry = line.split_once(':').and_then(|(number, name)| Some((number.parse().ok()?, name)));
            let (number, name) = entry.ok_or("a symbol is NUMBER:NAME")?;
            names.insert(number, name.trim().to_owned());
            Ok(())
        })?;
        each_line(args, FRAMES, |line| {
            let frame = Regex::new(line).map_err(|cause| cause.to_string())?;
            if !frame.capture_names().any(|name| name == Some("funcNum")) {
                return Err("the pattern has no group named funcNum".into());
            }
            frames.push(frame);
            Ok(())
        })?;
        match (args.has(MAP), args.has(FRAMES)) {
            (false, true) => bail!(INVALID_ARGUMENTS, "--symbol-patterns needs --symbol-map"),
            (true, false) => frames.push(Regex::new(DEFAULT_FRAME).expect("the pattern is sound")),
            _ => {}
        }
        Ok(Self { names, frames })
    }

    /// The line as the first pattern that matches rewrites it.
    pub fn name_frames(&self, line: &str) -> Option<String> {
        self.frames.iter().find_map(|frame| {
            let (mut named, mut copied) = (String::new(), 0);
            for found in frame.captures_iter(line).map_while(|found| found.ok()) {
                let number = found.name("funcNum")?.as_str().parse().ok();
                let name = number.and_then(|number| self.names.get(&number)).map_or("<unknown>", |name| name);
                let (section, lead) =
                    found.name("replaceSection").map_or((found.get(0)?, "at "), |s| (s, ""));
                named +=
                    &format!("{}{lead}{name} ({})", line.get(copied..section.start())?, section.as_str());
                copied = section.end();
            }
            (!named.is_empty()).then(|| named + &line[copied..])
        })
    }
}
