//! Starting a command. `posix_spawn` cannot change user, and spends over a hundred system calls on
//! signals that the helper has already put right.

use std::{
    ffi::{CString, OsStr, OsString, c_char, c_int},
    io,
    os::{
        fd::RawFd,
        unix::{ffi::OsStrExt, process::CommandExt},
    },
    process::{Child, Command},
    ptr,
    sync::atomic::{AtomicI32, Ordering::SeqCst},
};

use super::{check, signals, wire::Setup};
use crate::{Ending, Run, User, evidence::find_program};

const STEP_SET_UP: i32 = 1;
const STEP_ENTER_FOLDER: i32 = 2;
const STEP_EXECUTE: i32 = 3;

/// Where a child that could not become the command says why, in memory that it shares with the helper.
#[repr(C)]
struct Failure {
    step: AtomicI32,
    errno: AtomicI32,
}

pub(super) struct Spawner<'a> {
    setup: &'a Setup,
    base_env: Vec<(&'a OsStr, CString)>,
    failure: &'static Failure,
}

/// All that the child needs, made beforehand because it may not allocate.
struct Launch<'a> {
    program: CString,
    argv: Vec<*const c_char>,
    envp: Vec<*const c_char>,
    cwd: CString,
    output: RawFd,
    user: Option<&'a User>,
    failure: &'a Failure,
}

impl<'a> Spawner<'a> {
    pub fn new(setup: &'a Setup) -> io::Result<Self> {
        let (access, sharing) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANON);
        // SAFETY: a new mapping, never unmapped, is aligned and zeroed, which makes it a valid `Failure`.
        let failure = unsafe {
            let page = libc::mmap(ptr::null_mut(), size_of::<Failure>(), access, sharing, -1, 0);
            if page == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            &*page.cast::<Failure>()
        };
        let mut base_env = Vec::new();
        for (name, value) in &setup.env {
            base_env.retain(|(earlier, _)| earlier != name);
            base_env.push((name.as_os_str(), variable(name, value)?));
        }
        Ok(Self { setup, base_env, failure })
    }

    /// Starts `argv` in a process group of its own. Once the child has ended, ask for its [`failure`](Self::failure).
    pub fn spawn(&self, argv: &[OsString], run: &Run, output: RawFd) -> io::Result<libc::pid_t> {
        let program = if argv[0].as_bytes().contains(&b'/') {
            Some(argv[0].clone().into())
        } else {
            find_program(&argv[0], &self.setup.env, run)
        };
        let words = argv.iter().map(|word| CString::new(word.as_bytes())).collect::<Result<Vec<_>, _>>()?;
        let is_set_from =
            |start: usize, name: &OsStr| run.env[start..].iter().any(|(other, _)| name == *other);
        let added = run.env.iter().enumerate().filter(|(at, (name, _))| !is_set_from(at + 1, name.as_ref()));
        let added =
            added.map(|(_, (name, value))| variable(name.as_ref(), value)).collect::<io::Result<Vec<_>>>()?;
        let kept = self.base_env.iter().filter(|(name, _)| !is_set_from(0, name)).map(|(_, entry)| entry);
        let launch = Launch {
            // An empty path fails as "no such file".
            program: CString::new(program.unwrap_or_default().as_os_str().as_bytes())?,
            argv: pointers(words.iter()),
            envp: pointers(kept.chain(&added)),
            cwd: CString::new(run.cwd.as_os_str().as_bytes())?,
            output,
            user: self.setup.user.as_ref(),
            failure: self.failure,
        };
        launch
            .start()
            .map_err(|error| io::Error::new(error.kind(), format!("cannot start a process: {error}")))
    }

    /// If the last child never became the command: the user's fault as an ending, the machine's as an error.
    pub fn failure(&self, argv: &[OsString], run: &Run) -> Option<io::Result<Ending>> {
        let step = self.failure.step.swap(0, SeqCst);
        let errno = self.failure.errno.load(SeqCst);
        let error = io::Error::from_raw_os_error(errno);
        let message = match step {
            0 => return None,
            STEP_SET_UP => format!("cannot set up the command's process or user: {error}"),
            STEP_ENTER_FOLDER => format!("cannot enter the folder {}: {error}", run.cwd.display()),
            _ if errno == libc::E2BIG => self.too_large(run),
            _ => format!("cannot run {}: {error}", argv[0].display()),
        };
        let lacks_resources =
            matches!(errno, libc::ENOMEM | libc::EAGAIN | libc::ENFILE | libc::EMFILE | libc::EIO);
        Some(if step == STEP_SET_UP || lacks_resources {
            Err(io::Error::other(message))
        } else {
            Ok(Ending::NotStarted(message))
        })
    }

    fn too_large(&self, run: &Run) -> String {
        let base = self.setup.env.iter().map(|(name, value)| (value.len(), name.as_os_str()));
        let added = run.env.iter().map(|(name, value)| (value.len(), OsStr::new(name)));
        let largest = base.chain(added).max().map_or(String::new(), |(size, name)| {
            format!(" (the largest variable is {}, with {size} bytes)", name.display())
        });
        format!(
            "the environment and arguments are too large to start a process{largest}: pass big data in a file"
        )
    }
}

impl Launch<'_> {
    /// Like `vfork`: the child borrows our memory, and we sleep, until it executes the program or exits.
    #[cfg(target_os = "linux")]
    fn start(&self) -> io::Result<libc::pid_t> {
        extern "C" fn child(launch: *mut libc::c_void) -> c_int {
            // SAFETY: this is the `Launch` of the parent, who is suspended.
            unsafe { &*launch.cast::<Launch>() }.become_command()
        }
        let mut stack = std::mem::MaybeUninit::<[u128; 4096]>::uninit();
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: the stack is aligned and outlives its use. The helper has no other thread to share memory with.
        check(unsafe {
            libc::clone(child, stack.as_mut_ptr().add(1).cast(), flags, ptr::from_ref(self).cast_mut().cast())
        })
    }

    #[cfg(not(target_os = "linux"))]
    fn start(&self) -> io::Result<libc::pid_t> {
        // SAFETY: the helper has a single thread.
        match check(unsafe { libc::fork() })? {
            0 => self.become_command(),
            child => Ok(child),
        }
    }

    fn become_command(&self) -> ! {
        // SAFETY: the strings and the null-terminated arrays are alive, and no call allocates or takes a lock.
        unsafe {
            let step = if libc::setpgid(0, 0) == -1
                || libc::dup2(self.output, libc::STDOUT_FILENO) == -1
                || libc::dup2(self.output, libc::STDERR_FILENO) == -1
                || self.user.is_some_and(|user| become_user(user).is_err())
            {
                STEP_SET_UP
            } else if libc::chdir(self.cwd.as_ptr()) == -1 {
                STEP_ENTER_FOLDER
            } else {
                signals::unblock_all();
                libc::execve(self.program.as_ptr(), self.argv.as_ptr(), self.envp.as_ptr());
                STEP_EXECUTE
            };
            self.failure.errno.store(io::Error::last_os_error().raw_os_error().unwrap_or(0), SeqCst);
            self.failure.step.store(step, SeqCst);
            libc::_exit(127)
        }
    }
}

pub(crate) fn start_debugger(mut command: Command, user: Option<&User>) -> io::Result<Child> {
    let user = user.cloned();
    // SAFETY: the closure neither allocates nor takes a lock.
    unsafe {
        command.process_group(0).pre_exec(move || {
            signals::unblock_all();
            user.as_ref().map_or(Ok(()), become_user)
        })
    }
    .spawn()
}

fn become_user(user: &User) -> io::Result<()> {
    // SAFETY: the list of groups is valid for its length.
    unsafe {
        // Someone other than root may name themselves, but may not set groups.
        if user.uid == 0 || libc::geteuid() != user.uid {
            check(libc::setgroups(user.groups.len() as _, user.groups.as_ptr()))?;
        }
        check(libc::setgid(user.gid))?;
        check(libc::setuid(user.uid)).map(|_: c_int| ())
    }
}

fn variable(name: &OsStr, value: &OsStr) -> io::Result<CString> {
    Ok(CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())?)
}

fn pointers<'a>(strings: impl Iterator<Item = &'a CString>) -> Vec<*const c_char> {
    strings.map(|string| string.as_ptr()).chain([ptr::null()]).collect()
}
