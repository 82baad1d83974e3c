//! Queue strings, `[(alias)]queue[@image]`, and what they say about the machine they want.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::job::Shell;

/// The queue that always means "this machine".
pub const LOCAL: &str = "local";
const MAX_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Queue(String);

#[derive(Debug, thiserror::Error)]
#[error("`{text}` is not a queue: {reason}. The form is `queue` or `(alias)queue@image`")]
pub struct BadQueue {
    text: String,
    reason: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Os {
    Linux,
    Macos,
    Windows,
    Freebsd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X64,
    X86,
    Arm64,
    Arm32,
    S390x,
    Ppc64,
    Riscv64,
}

/// An OS and an architecture, each `None` where it is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Platform {
    pub os: Option<Os>,
    pub arch: Option<Arch>,
}

impl Platform {
    /// The platform that this program was built for.
    pub fn host() -> Self {
        Self::spoken_of(&format!("{}.{}", std::env::consts::OS, std::env::consts::ARCH))
    }

    fn spoken_of(name: &str) -> Self {
        let name = name.to_ascii_lowercase().replace("x86_64", "x64").replace("x86-64", "x64");
        let words = || name.split(|c: char| !c.is_ascii_alphanumeric());
        let os = if name.contains("windows") { Some(Os::Windows) } else { words().find_map(os_of_word) };
        Self { os, arch: words().find_map(arch_of_word) }
    }

    /// Whether `self` rules out nothing that `wanted` asks for.
    pub fn satisfies(self, wanted: Self) -> bool {
        wanted.os.is_none_or(|os| self.os == Some(os))
            && wanted.arch.is_none_or(|arch| self.arch == Some(arch))
    }
}

fn os_of_word(word: &str) -> Option<Os> {
    match word.trim_end_matches(|c: char| c.is_ascii_digit()) {
        "win" => Some(Os::Windows),
        "osx" | "mac" | "macos" | "darwin" => Some(Os::Macos),
        "freebsd" => Some(Os::Freebsd),
        "linux" | "ubuntu" | "debian" | "alpine" | "centos" | "fedora" | "redhat" | "rhel" | "sles"
        | "opensuse" | "mariner" | "azurelinux" | "almalinux" | "raspbian" => Some(Os::Linux),
        _ => None,
    }
}

fn arch_of_word(word: &str) -> Option<Arch> {
    match word {
        "amd64" | "x64" => Some(Arch::X64),
        "x86" | "i386" | "i686" => Some(Arch::X86),
        "arm64" | "armarch" | "aarch64" | "arm64v8" => Some(Arch::Arm64),
        "arm" | "arm32" | "armv7" | "arm32v7" => Some(Arch::Arm32),
        "s390x" => Some(Arch::S390x),
        "ppc64" | "ppc64le" | "powerpc64" => Some(Arch::Ppc64),
        "riscv64" => Some(Arch::Riscv64),
        _ => None,
    }
}

impl Queue {
    pub fn local() -> Self {
        Self(LOCAL.to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The queue whose agents take the work, as it was typed.
    pub fn name(&self) -> &str {
        self.parts().1
    }

    /// [`Self::name`] in the form in which names are compared.
    pub fn key(&self) -> String {
        self.name().to_lowercase()
    }

    pub fn alias(&self) -> Option<&str> {
        self.parts().0
    }

    /// The container image that each item runs in.
    pub fn image(&self) -> Option<&str> {
        self.parts().2
    }

    /// Keys history. It leaves out an image that has an alias, since tags change while the platform stays.
    pub fn history_key(&self) -> String {
        self.alias().unwrap_or(&self.0).to_lowercase()
    }

    /// What the name says about the machines behind it.
    pub fn platform(&self) -> Platform {
        Platform::spoken_of(self.name())
    }

    /// Helix's rule: the word `windows` anywhere in the string means `cmd`.
    pub fn shell(&self) -> Shell {
        if self.0.to_ascii_lowercase().contains("windows") { Shell::Cmd } else { Shell::Posix }
    }

    fn parts(&self) -> (Option<&str>, &str, Option<&str>) {
        let Some((head, image)) = self.0.split_once('@') else { return (None, &self.0, None) };
        match head.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
            Some((alias, name)) => {
                (Some(alias.trim()).filter(|a| !a.is_empty()), name.trim(), Some(image.trim()))
            }
            None => (None, head.trim(), Some(image.trim())),
        }
    }
}

impl FromStr for Queue {
    type Err = BadQueue;

    fn from_str(text: &str) -> Result<Self, BadQueue> {
        let queue = Self(text.trim().to_owned());
        let reason = if queue.0.len() > MAX_BYTES {
            "it is longer than 1,024 bytes"
        } else if queue.0.chars().any(char::is_control) {
            "it holds a control character"
        } else if queue.name().is_empty() {
            "the name is empty"
        } else if queue.image() == Some("") {
            "no image follows the `@`"
        } else {
            return Ok(queue);
        };
        Err(BadQueue { text: text.escape_debug().take(120).collect(), reason })
    }
}

impl TryFrom<String> for Queue {
    type Error = BadQueue;

    fn try_from(text: String) -> Result<Self, BadQueue> {
        text.parse()
    }
}

impl From<Queue> for String {
    fn from(queue: Queue) -> Self {
        queue.0
    }
}

impl fmt::Display for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue(text: &str) -> Queue {
        text.parse().unwrap()
    }

    #[test]
    fn splits_at_the_first_at_sign() {
        let queue = queue("(Alpine.39)Ubuntu.Open@host/repo@sha256:00");
        assert_eq!(queue.parts(), (Some("Alpine.39"), "Ubuntu.Open", Some("host/repo@sha256:00")));
        assert_eq!(queue.key(), "ubuntu.open");
    }

    #[test]
    fn an_alias_needs_an_image() {
        assert_eq!(queue("(A)q").parts(), (None, "(A)q", None));
    }

    #[test]
    fn names_speak_of_platforms() {
        let platform = |text| {
            let Platform { os, arch } = queue(text).platform();
            (os, arch)
        };
        assert_eq!(platform("Windows.10.Amd64.Open"), (Some(Os::Windows), Some(Arch::X64)));
        assert_eq!(platform("OSX.1200.ARM64"), (Some(Os::Macos), Some(Arch::Arm64)));
        assert_eq!(platform("ubuntu2204-x86_64"), (Some(Os::Linux), Some(Arch::X64)));
        assert_eq!(platform("farm-machines"), (None, None));
    }

    #[test]
    fn refuses_strings_with_a_part_missing() {
        for text in ["", " ", "q@", "(a)@image", "a\nb"] {
            assert!(text.parse::<Queue>().is_err(), "{text:?}");
        }
    }
}
