use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use gyre_api::ContentScope;
use gyre_api::attached::Attached;
use gyre_api::attempt::{AGENT_LOG_NAME, agent_log};
use gyre_api::job::{FileInfo, ItemDetail, JobStatus};
use gyre_api::log::LogQuery;
use gyre_core::job::{Job, Source};
use uuid::Uuid;

use crate::connection::Connection;
use crate::failure::{Exit, Failure, Result};
use crate::lookup::ItemRef;
use crate::output::{self, text};

#[derive(clap::Args)]
pub struct Files {
    #[command(flatten)]
    item: ItemRef,
    /// The folder to save them in. Without it, they are only listed
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Whose uploads to take. By default, those of the attempt that gave the verdict
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,
}

impl Files {
    pub fn run(self, json: bool) -> Result {
        let connection = Connection::open()?;
        let (job, item) = self.item.find(&*connection.farm)?;
        let mut detail = connection.farm.item(job, item.index)?;
        if let Some(number) = self.attempt {
            if !(1..=detail.attempts.len()).contains(&(number as usize)) {
                return Err(Failure::bad_input(format!("`{}` has no attempt {number}", item.name)));
            }
            detail.deciding_attempt = Some(number);
        }
        let item = ItemFiles { connection: &connection, job, detail };
        let files = item.list()?;
        if let Some(dir) = &self.out {
            item.save(dir, None)?;
            output::say(&format!("Saved {} in {}", text::count(files.len() as u64, "file"), dir.display()));
        }
        if json {
            output::print_json(&serde_json::json!({ "files": files }))?;
        } else if self.out.is_none() {
            let row = |file: &FileInfo| [bytesize::ByteSize(file.size).to_string(), text::line(&file.path)];
            output::print_table(
                ["SIZE", "FILE"],
                files.iter().map(row).collect(),
                "The item has no files yet.",
            )?;
        }
        Ok(Exit::Passed)
    }
}

/// The names of the files that `gyre files` would save.
pub fn names(connection: &Connection, job: Uuid, index: u32) -> Result<Vec<String>> {
    let item = ItemFiles { connection, job, detail: connection.farm.item(job, index)? };
    Ok(item.list()?.into_iter().map(|file| file.path).collect())
}

struct ItemFiles<'a> {
    connection: &'a Connection,
    job: Uuid,
    detail: ItemDetail,
}

impl ItemFiles<'_> {
    fn list(&self) -> Result<Vec<FileInfo>> {
        let Some(tree) = self.detail.uploads() else { return Ok(self.detail.files(None)) };
        let store = self.connection.store(false)?;
        if let Some(remote) = self.connection.farm.content(ContentScope::Tree { job: self.job, tree }) {
            store.pull_blobs(&*remote, &[tree])?;
        }
        Ok(self.detail.files(Some(&*store.tree(tree)?)))
    }

    /// Saves all the files, or `only` those named. An uploaded file wins over a log of the same name.
    fn save(&self, dir: &Path, only: Option<&[String]>) -> Result<()> {
        let wanted = |name: &str| only.is_none_or(|names| names.iter().any(|wanted| wanted == name));
        let create = |name: &str| {
            let path = dir.join(name);
            // An earlier save may have left a link here.
            let _ = fs::remove_file(&path);
            fs::create_dir_all(path.parent().unwrap_or(dir))
                .and_then(|()| File::create(&path))
                .map_err(Failure::cannot_write(&path))
        };
        fs::create_dir_all(dir).map_err(Failure::cannot_write(dir))?;
        for (name, start, log) in self.detail.consoles().filter(|(name, ..)| wanted(name)) {
            let (farm, index, mut file) = (&*self.connection.farm, self.detail.status.index, create(&name)?);
            match log {
                Attached::Inline(bytes) => file.write_all(&bytes.0)?,
                Attached::Blob { .. } => {
                    super::logs::copy(farm, self.job, index, LogQuery::at(start, 0.0), &mut file)?
                }
            }
        }
        if wanted(AGENT_LOG_NAME) && !self.detail.attempts.is_empty() {
            create(AGENT_LOG_NAME)?.write_all(agent_log(&self.detail.attempts).as_bytes())?;
        }
        let Some(tree) = self.detail.uploads() else { return Ok(()) };
        let store = self.connection.fetch(self.job, tree)?;
        if only.is_none() {
            return Ok(store.export(tree, dir)?);
        }
        for (name, digest, _) in store.tree(tree)?.files().filter(|(name, ..)| wanted(name)) {
            std::io::copy(&mut store.open_blob(digest)?, &mut create(name)?)?;
        }
        Ok(())
    }
}

/// The files that a spec wants fetched when its jobs end.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Downloads {
    dir: PathBuf,
    /// A job's position, an item's index, and the names.
    wanted: Vec<(usize, u32, Vec<String>)>,
}

impl Downloads {
    pub fn of(jobs: &[Job<Source>], dir: Option<PathBuf>) -> Self {
        let items = jobs.iter().enumerate().flat_map(|(position, job)| {
            (0..)
                .zip(&job.items)
                .map(move |(index, item)| (position, index, item.options().download_files.clone()))
        });
        Self {
            wanted: items.filter(|(.., names)| dir.is_some() && !names.is_empty()).collect(),
            dir: dir.unwrap_or_default(),
        }
    }

    pub fn save(&self, connection: &Connection, jobs: &[JobStatus]) -> Result<()> {
        for (position, index, names) in &self.wanted {
            let job = jobs[*position].id;
            let item = ItemFiles { connection, job, detail: connection.farm.item(job, *index)? };
            let (label, files) = (&item.detail.status.name, item.list()?);
            for name in names.iter().filter(|&name| files.iter().all(|file| file.path != *name)) {
                output::warn(&format!("`{label}` uploaded no file named {name}"));
            }
            item.save(&self.dir.join(job.to_string()).join(folder_name(label)), Some(names))?;
        }
        Ok(())
    }
}

/// An item's name as the name of one folder.
fn folder_name(label: &str) -> String {
    let forbidden = if cfg!(windows) { "/\\:*?\"<>|" } else { "/" };
    let name = label[..label.floor_char_boundary(240)]
        .replace(|c: char| forbidden.contains(c) || c.is_control(), "-");
    if name.trim_matches('.').is_empty() { name.replace('.', "-") } else { name }
}
