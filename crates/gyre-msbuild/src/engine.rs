//! What all the projects of one build share.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Location, Result, bail};
use crate::names::{NameMap, is_name};
use crate::project::{Globals, Project, is_reserved};
use crate::xml::Element;
use crate::{evaluate, paths, schema, xml};

/// The version of MSBuild whose behaviour this crate follows.
pub(crate) const VERSION: &str = "18.0.0";

/// What the language leaves to its surroundings.
pub trait Host: Send + Sync {
    /// The text of a file of an SDK, such as `Sdk.props`.
    fn sdk_file(&self, sdk: &str, file: &str) -> Option<&str>;

    /// Serves the `DownloadFile` task.
    fn download(&self, url: &str, into: &mut dyn io::Write) -> io::Result<()>;

    /// Whether a build stops just before this target, until [`Engine::resume`].
    fn pauses_before(&self, _target: &str) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// A message of high importance, or a command's output.
    Message,
    Warning,
    /// An `Exec` task ran this command.
    Command,
}

#[derive(Clone, Debug)]
pub struct LogEntry {
    pub level: Level,
    pub text: String,
    pub location: Location,
}

pub struct Engine {
    pub(crate) host: Arc<dyn Host>,
    pub(crate) inherited: Arc<NameMap<Arc<str>>>,
    documents: HashMap<PathBuf, Element>,
    /// The projects that `MSBuild` tasks have built, which run each target once however often it is asked for.
    pub(crate) children: HashMap<(PathBuf, Globals), Project>,
    /// The keys of the children that have paused, in that order.
    pub(crate) paused: Vec<(PathBuf, Globals)>,
    /// How many `MSBuild` and `CallTarget` tasks are in progress.
    pub(crate) depth: usize,
    log: Vec<LogEntry>,
}

impl Engine {
    /// `environment` becomes the properties that every project starts with.
    pub fn new(host: Arc<dyn Host>, environment: impl IntoIterator<Item = (String, String)>) -> Self {
        let startup = paths::text_of(&std::env::current_dir().unwrap_or_default());
        let mut inherited = NameMap::default();
        inherited.insert("OS", if cfg!(windows) { "Windows_NT" } else { "Unix" }.into());
        for (name, value) in environment.into_iter().filter(|(name, _)| is_name(name)) {
            inherited.insert(&name, value.into());
        }
        for (name, value) in [
            ("MSBuildStartupDirectory", &*crate::escape(&startup)),
            ("MSBuildRuntimeType", "Core"),
            ("MSBuildToolsVersion", "Current"),
            ("MSBuildVersion", VERSION),
            ("MSBuildAssemblyVersion", "18.0"),
            ("MSBuildNodeCount", "1"),
        ] {
            inherited.insert(name, value.into());
        }
        Self {
            host,
            inherited: Arc::new(inherited),
            documents: HashMap::new(),
            children: HashMap::new(),
            paused: Vec::new(),
            depth: 0,
            log: Vec::new(),
        }
    }

    /// Evaluates a project file. The values of `globals` are escaped text, as on MSBuild's command line.
    pub fn evaluate(&mut self, path: &Path, globals: &[(String, String)]) -> Result<Project> {
        let absolute = std::path::absolute(path).map_err(|error| Error::io("find", path, error))?;
        evaluate::evaluate(self, &paths::full_path(&absolute, ""), table(globals)?)
    }

    /// A project at `path` whose file is not read, for a caller that has its properties and items from elsewhere.
    pub fn blank(&self, path: &Path, globals: &[(String, String)]) -> Result<Project> {
        Ok(Project::blank(Location::start_of(path), table(globals)?, self.inherited.clone()))
    }

    /// Whether a project that an `MSBuild` task started has paused.
    pub fn has_paused(&self) -> bool {
        !self.paused.is_empty()
    }

    /// Hands over the paused projects that `MSBuild` tasks started, and forgets every other project and file.
    pub fn take_paused(&mut self) -> Vec<Project> {
        self.documents = HashMap::new();
        let mut children = std::mem::take(&mut self.children);
        self.paused.drain(..).filter_map(|key| children.remove(&key)).collect()
    }

    pub fn take_log(&mut self) -> Vec<LogEntry> {
        std::mem::take(&mut self.log)
    }

    pub(crate) fn log(&mut self, level: Level, text: impl Into<String>, location: &Location) {
        self.log.push(LogEntry { level, text: text.into(), location: location.clone() });
    }

    /// Tasks may rewrite files that are later imported.
    pub(crate) fn forget_document(&mut self, path: &Path) {
        self.documents.remove(path);
    }

    pub(crate) fn document(&mut self, path: &Path) -> Result<Element> {
        self.parse_once(path, |path| xml::parse(&paths::read_text(path)?, path))
    }

    pub(crate) fn sdk_document(&mut self, sdk: &str, file: &str) -> Result<Element> {
        let host = self.host.clone();
        let Some(text) = host.sdk_file(sdk, file) else {
            return Err(Error::unsupported(format!("`{file}` of the SDK `{sdk}` is not built in")));
        };
        self.parse_once(&Path::new(&sdk.to_lowercase()).join(file), |path| xml::parse(text, path))
    }

    fn parse_once(&mut self, path: &Path, parse: impl FnOnce(&Path) -> Result<Element>) -> Result<Element> {
        if let Some(root) = self.documents.get(path) {
            return Ok(root.clone());
        }
        let root = parse(path)?;
        schema::check(&root)?;
        self.warn_of_shell_substitutions(&root);
        self.documents.insert(path.to_owned(), root.clone());
        Ok(root)
    }

    /// MSBuild takes `$(date +%s)` for a property and silently drops it, which is never what was meant.
    fn warn_of_shell_substitutions(&mut self, element: &Element) {
        for text in element.attributes.iter().map(|(_, value)| value).chain([&element.text]) {
            let mut bodies = text.split("$(").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
            if let Some(body) = bodies.find(|body| body.trim().contains(' ') && !body.contains(['.', '['])) {
                let text = format!(
                    "`$({body})` is read as a property, and is empty. For the shell, write `%24({body})`"
                );
                self.log(Level::Warning, text, &element.location);
            }
        }
        element.children.iter().for_each(|child| self.warn_of_shell_substitutions(child));
    }
}

fn table(globals: &[(String, String)]) -> Result<Globals> {
    let mut table = Globals::new();
    for (name, value) in globals {
        set_global(&mut table, name, &crate::escape::mark_typed_pairs(value))?;
    }
    Ok(table)
}

pub(crate) fn set_global(globals: &mut Globals, name: &str, escaped: &str) -> Result<()> {
    if !is_name(name) || is_reserved(name) {
        bail!("{} cannot be the name of a global property", crate::error::quoted(name));
    }
    globals.insert(name.to_ascii_lowercase(), escaped.to_owned());
    Ok(())
}
