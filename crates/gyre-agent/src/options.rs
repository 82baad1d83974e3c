use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use gyre_blobs::TakeLimits;
use gyre_process::User;

#[derive(Clone, Debug)]
pub struct Options {
    /// Holds the folders of this machine's agents. Several may share it.
    pub dir: PathBuf,
    pub queue: String,
    /// By default the machine's name, with a suffix that belongs to the agent's folder.
    pub name: Option<String>,
    pub slots: u32,
    /// Items run as this user.
    pub user: Option<User>,
    /// What items inherit in place of the agent's own variables, such as the `HOME` of `user`.
    pub env: Vec<(OsString, OsString)>,
    /// Values that no inherited variable may carry to an item, whatever its name.
    pub secrets: Vec<String>,
    pub log_cap: u64,
    pub upload_limits: TakeLimits,
    /// `None` if the store is the farm's, which then decides what stays in it.
    pub disk: Option<DiskBudget>,
    /// Whether to leave when an item asks for a reboot.
    pub may_reboot: bool,
    /// The agent leaves once it has had nothing to do for this long.
    pub leave_when_idle: Option<Duration>,
    /// How long the farm may be out of reach. `None` waits for ever.
    pub patience: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
pub struct DiskBudget {
    pub cache_bytes: u64,
    /// With less room than this, the agent empties its cache and then takes no work.
    pub min_free_bytes: u64,
}

impl Options {
    pub fn new(dir: PathBuf, queue: String, slots: u32) -> Self {
        Self {
            dir,
            queue,
            name: None,
            slots,
            user: None,
            env: Vec::new(),
            secrets: Vec::new(),
            log_cap: gyre_process::WardenOptions::default().log_cap,
            upload_limits: TakeLimits::default(),
            disk: None,
            may_reboot: false,
            leave_when_idle: None,
            patience: None,
        }
    }
}
