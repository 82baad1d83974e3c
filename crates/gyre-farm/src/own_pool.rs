//! Local jobs, which belong to the process that sent them. It holds a file lock for as long as it lives.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use gyre_api::Result;
use uuid::Uuid;

use crate::agents::Agent;
use crate::db::{Durability, params};
use crate::rows::ActiveJob;
use crate::{Farm, submit};

pub(crate) struct OwnPool {
    name: String,
    path: PathBuf,
    _lock: File,
}

fn lock_path(dir: &Path, pool: &str) -> PathBuf {
    dir.join("senders").join(pool)
}

impl OwnPool {
    pub fn create(dir: &Path) -> std::io::Result<Self> {
        // No queue's name begins with `@`.
        let name = format!("@{}", Uuid::new_v4().simple());
        let path = lock_path(dir, &name);
        fs::create_dir_all(dir.join("senders"))?;
        let lock = File::create(&path)?;
        lock.lock()?;
        Ok(Self { name, path, _lock: lock })
    }

    pub fn name(&self) -> &str {
        &self.name
    }
}

impl Drop for OwnPool {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn is_alive(path: &Path) -> bool {
    match File::open(path) {
        Ok(file) => matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock | TryLockError::Error(_))),
        Err(error) => error.kind() != std::io::ErrorKind::NotFound,
    }
}

impl Farm {
    /// Cancels the local jobs whose process has died.
    pub(crate) fn cancel_orphans(&self) -> Result<()> {
        let pools: Vec<String> = self.database.read(|tx| {
            tx.all(
                "SELECT pool FROM jobs WHERE verdict IS NULL AND pool LIKE '@%' UNION SELECT pool FROM agents WHERE pool LIKE '@%'",
                params![],
            )
        })?;
        for pool in pools {
            let path = lock_path(&self.dir, &pool);
            if is_alive(&path) {
                continue;
            }
            self.transact(Durability::Relaxed, |books| {
                for job in ActiveJob::of_pool(books.tx, &pool)? {
                    submit::cancel(books, job.id, "the process that sent the job has ended")?;
                }
                for id in books.tx.all("SELECT id FROM agents WHERE pool = ?1", params![pool])? {
                    if let Some(mut agent) = Agent::with_id(books.tx, id)? {
                        self.take_offline(books, &mut agent, "has ended")?;
                    }
                }
                books.tx.execute("DELETE FROM agents WHERE pool = ?1", params![pool])
            })?;
            let _ = fs::remove_file(path);
        }
        Ok(())
    }
}
