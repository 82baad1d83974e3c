//! XHarness's exit codes, and failures that carry one.

use std::fmt::{self, Display};
use std::process::ExitCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub i32);

macro_rules! codes {
    ($($name:ident = $number:literal,)*) => {
        impl Code {
            $(pub const $name: Self = Self($number);)*

            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }
    };
}

codes! {
    SUCCESS = 0,
    TESTS_FAILED = 1,
    HELP_SHOWN = 2,
    INVALID_ARGUMENTS = 3,
    PACKAGE_NOT_FOUND = 4,
    TIMED_OUT = 70,
    GENERAL_FAILURE = 71,
    PACKAGE_INSTALLATION_FAILURE = 78,
    APP_CRASH = 80,
    DEVICE_NOT_FOUND = 81,
    RETURN_CODE_NOT_SET = 82,
    APP_LAUNCH_FAILURE = 83,
    DEVICE_FILE_COPY_FAILURE = 84,
    PACKAGE_INSTALLATION_TIMEOUT = 86,
    APP_NOT_SIGNED = 87,
    SIMULATOR_FAILURE = 88,
    DEVICE_FAILURE = 89,
    APP_LAUNCH_TIMEOUT = 90,
    ADB_FAILURE = 91,
    TCP_CONNECTION_FAILED = 92,
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { code: self, message: message.into() }
    }
}

impl Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name().filter(|_| *self != Self::SUCCESS) {
            Some(name) => write!(f, "{} ({name})", self.0),
            None => write!(f, "{}", self.0),
        }
    }
}

impl From<Code> for ExitCode {
    fn from(Code(number): Code) -> Self {
        // A multiple of 256 must not wrap round to success.
        Self::from(if number == 0 { 0 } else { (number as u8).max(1) })
    }
}

#[derive(Debug)]
pub struct Failure {
    pub code: Code,
    pub message: String,
}

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// Ends a command with the named exit code and a message.
macro_rules! bail {
    ($code:ident, $($message:tt)*) => {
        return Err($crate::exit::Code::$code.because(format!($($message)*)))
    };
}
pub(crate) use bail;

pub trait Context<T> {
    /// Makes an error a general failure that reads "Cannot ACTION: cause".
    fn cannot(self, action: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|cause| Code::GENERAL_FAILURE.because(format!("Cannot {action}: {cause}")))
    }
}
