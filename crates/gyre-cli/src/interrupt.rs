//! Ctrl-C and its relatives. Until a command says what they mean, they end the process.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::failure::Exit;

pub type Action = Box<dyn FnOnce() + Send>;

static ACTIONS: Mutex<Vec<Action>> = Mutex::new(Vec::new());
static HAPPENED: AtomicBool = AtomicBool::new(false);

/// Each signal starts the next of `actions`, in place of any given before. One more ends the process.
pub fn answer_with(actions: impl IntoIterator<Item = Action, IntoIter: DoubleEndedIterator>) {
    static INSTALL: Once = Once::new();
    *ACTIONS.lock() = actions.into_iter().rev().collect();
    INSTALL.call_once(|| {
        keeping_nohup(|| {
            // If this fails, signals keep their default meaning, and the farm still cancels a dead process's jobs.
            let _ = ctrlc::set_handler(|| {
                HAPPENED.store(true, Ordering::SeqCst);
                match ACTIONS.lock().pop() {
                    Some(action) => drop(std::thread::spawn(action)),
                    None => std::process::exit(Exit::Interrupted as i32),
                }
            });
        })
    });
}

pub fn happened() -> bool {
    HAPPENED.load(Ordering::SeqCst)
}

#[cfg(unix)]
fn keeping_nohup(install: impl FnOnce()) {
    // SAFETY: ignoring a signal runs no code of ours.
    let ignore_hangups = || unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    let was_ignored = ignore_hangups() == libc::SIG_IGN;
    install();
    if was_ignored {
        ignore_hangups();
    }
}

#[cfg(not(unix))]
fn keeping_nohup(install: impl FnOnce()) {
    install();
}
