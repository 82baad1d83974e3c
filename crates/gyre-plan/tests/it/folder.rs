//! A temporary folder of specs and payloads.

use std::fs;
use std::path::PathBuf;

use gyre_core::job::{Job, Source};
use gyre_plan::{Plan, PlanError, Request};

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            folder.write(name, text);
        }
        folder
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        dunce::canonicalize(self.0.path()).unwrap().join(name)
    }

    pub fn request(&self, spec: &str) -> Request {
        Request { spec: self.path(spec), ..Request::default() }
    }

    pub fn plan(&self, spec: &str) -> Result<Plan, PlanError> {
        gyre_plan::plan(&self.request(spec))
    }

    pub fn job(&self, spec: &str) -> Job<Source> {
        self.plan(spec).unwrap().jobs.remove(0)
    }
}
