//! Finds the command that a line names, and does what all commands share.

use std::time::Instant;

use crate::exit::{Code, Failure, Result, bail};
use crate::log::{self, Level};
use crate::options::{Args, DIAGNOSTICS, HELP, Kind, OUTPUT, Opt, VERBOSITY};
use crate::record::Record;
use crate::{PLATFORMS, VERSION, files};

pub struct Command {
    /// Its words, such as `apple simulators list`.
    pub name: &'static str,
    pub about: &'static str,
    pub required: &'static [Opt],
    pub optional: &'static [&'static [Opt]],
    pub strays: Strays,
    /// Whether scripts read its stdout, which then holds nothing but the answer.
    pub is_query: fn(&Args) -> bool,
    pub run: fn(&Args, &mut Record) -> Result,
}

/// What becomes of words that are no option of the command.
#[derive(Clone, Copy)]
pub enum Strays {
    Refused,
    Ignored,
    /// They are the command's operands.
    Kept,
}

impl Command {
    pub const fn new(name: &'static str, about: &'static str, run: fn(&Args, &mut Record) -> Result) -> Self {
        Self { name, about, required: &[], optional: &[], strays: Strays::Refused, is_query: |_| false, run }
    }

    pub const fn takes(self, required: &'static [Opt], optional: &'static [&'static [Opt]]) -> Self {
        Self { required, optional, ..self }
    }

    pub const fn strays(self, strays: Strays) -> Self {
        Self { strays, ..self }
    }

    pub const fn query(self, is_query: fn(&Args) -> bool) -> Self {
        Self { is_query, ..self }
    }

    fn options(&self) -> Vec<Opt> {
        [self.required, &self.optional.concat(), &[DIAGNOSTICS, VERBOSITY, HELP]].concat()
    }

    fn execute(&self, line: &[String], words: &[String]) -> Code {
        let args = Args::parse(&self.options(), words);
        let is_query = args.as_ref().is_ok_and(|args| (self.is_query)(args) && !args.has(HELP));
        if !is_query {
            log::print(&format!("[{VERSION}] XHarness command issued: {}", line.join(" ")));
        }
        let code = args.and_then(|args| self.perform(&args, is_query)).unwrap_or_else(|failure| {
            error!("{}", failure.message);
            if failure.code == Code::INVALID_ARGUMENTS {
                info!("See `xharness help {}`", self.name);
            }
            failure.code
        });
        if !is_query {
            log::print(&format!("XHarness exit code: {code}"));
        }
        code
    }

    fn perform(&self, args: &Args, is_query: bool) -> Result<Code> {
        if args.has(HELP) {
            log::print(&self.page());
            return Ok(Code::HELP_SHOWN);
        }
        log::set_level(match args.text(VERBOSITY) {
            Some(name) => {
                Level::NAMES.iter().position(|known| *known == name).map_or(Level::Debug, |at| Level::ALL[at])
            }
            None if is_query => Level::Error,
            None => Level::Information,
        });
        self.check(args)?;
        let (started, mut record) = (Instant::now(), Record::default());
        let code = match (self.run)(args, &mut record) {
            Ok(()) => Code::SUCCESS,
            Err(failure) if failure.code == Code::INVALID_ARGUMENTS => return Err(failure),
            Err(Failure { code, message }) => {
                if !message.is_empty() {
                    error!("{message}");
                }
                code
            }
        };
        record.publish(self.name, args, code, started.elapsed());
        Ok(code)
    }

    fn check(&self, args: &Args) -> Result {
        match (self.strays, args.strays.join(" ")) {
            (_, strays) if strays.is_empty() => {}
            (Strays::Kept, _) => {}
            (Strays::Refused, strays) => bail!(INVALID_ARGUMENTS, "Unknown arguments: {strays}"),
            (Strays::Ignored, strays) => warning!("Ignoring unknown arguments: {strays}"),
        }
        for option in self.required {
            if args.text(*option).is_none_or(str::is_empty) {
                bail!(INVALID_ARGUMENTS, "--{} is required: {}", option.name(), option.help);
            }
        }
        args.path(OUTPUT).map_or(Ok(()), |folder| files::create_folder(&folder))
    }

    fn page(&self) -> String {
        let mut page = format!("usage: xharness {} [OPTIONS]\n\n{}\n", self.name, self.about);
        for (at, option) in self.options().iter().enumerate() {
            let spell = |name: &str| format!("{}{name}", if name.len() == 1 { "-" } else { "--" });
            let names = option.names.split('|').map(spell).collect::<Vec<_>>().join(", ");
            let value = match option.kind {
                Kind::Switch => String::new(),
                Kind::Optional(words) => format!("[={}]", words.join("|")),
                Kind::Choice(words) => format!("={}", words.join("|")),
                Kind::Text => "=VALUE".into(),
                Kind::Path => "=PATH".into(),
                Kind::Integer => "=N".into(),
                Kind::Duration => "=TIME".into(),
                Kind::Pair => "=KEY=VALUE".into(),
            };
            let need = if at < self.required.len() { " (required)" } else { "" };
            page += &format!("\n  {names}{value}\n        {}{need}", option.help);
        }
        page
    }
}

fn commands() -> impl Iterator<Item = &'static Command> {
    PLATFORMS.iter().copied().flatten()
}

fn find(words: &[String]) -> Option<(&'static Command, &[String])> {
    commands().find_map(|command| {
        let (name, rest) = words.split_at_checked(command.name.split(' ').count())?;
        command.name.split(' ').eq(name).then_some((command, rest))
    })
}

pub fn dispatch(line: &[String]) -> Code {
    if let Some((command, words)) = find(line) {
        return command.execute(line, words);
    }
    let is_help = |word: &String| ["help", "--help", "-h", "-?", "/?"].contains(&word.as_str());
    match line {
        [first, rest @ ..] if first == "version" || first == "--version" => version(!rest.is_empty()),
        [word, topic @ ..] | [topic @ .., word] if is_help(word) => help(topic),
        _ => unknown(line),
    }
}

fn version(is_verbose: bool) -> Code {
    match std::env::current_exe() {
        Ok(program) if is_verbose => log::print(&format!(
            "XHarness version {VERSION} ({})\nInstalledDir: {}",
            program.file_name().unwrap_or_default().display(),
            program.parent().unwrap_or(&program).display()
        )),
        _ => log::print(VERSION),
    }
    Code::SUCCESS
}

fn help(topic: &[String]) -> Code {
    let listed: Vec<String> = commands()
        .filter(|command| command.name.split(' ').take(topic.len()).eq(topic))
        .map(|command| format!("  {:<34}{}", command.name, command.about))
        .collect();
    match find(topic) {
        Some((command, _)) => log::print(&command.page()),
        None if listed.is_empty() => return unknown(topic),
        None => log::print(&format!(
            "usage: xharness COMMAND [OPTIONS]\n\n{}\n\nSee `xharness help COMMAND` for a command's options.",
            listed.join("\n")
        )),
    }
    Code::HELP_SHOWN
}

fn unknown(line: &[String]) -> Code {
    if !line.is_empty() {
        eprintln!("xharness: Unknown command: {}", line[..line.len().min(2)].join(" "));
    }
    log::print("Use `xharness help` for usage.");
    Code(1)
}
