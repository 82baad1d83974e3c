//! The built-in tasks, and what they share: batching, parameters, outputs and `ContinueOnError`.

mod exec;
mod files;
mod lists;
mod projects;
mod transfer;

use std::path::PathBuf;

use crate::build::batch::{Bucket, buckets};
use crate::build::state::Change;
use crate::build::target::Run;
use crate::condition::boolean;
use crate::engine::Level;
use crate::error::{At, Error, Result, bail, quoted};
use crate::expand::Expander;
use crate::item::Item;
use crate::names::{is_name, same};
use crate::paths;
use crate::project::Property;
use crate::xml::Element;

struct Task {
    name: &'static str,
    /// Separated by spaces. A `!` marks those that are required.
    parameters: &'static str,
    run: fn(&mut Call) -> Result<()>,
}

const LOGGING: &[Task] = &[
    Task { name: "Message", parameters: "Text Importance Code File HelpKeyword IsCritical", run: message },
    Task { name: "Warning", parameters: "Text Code File HelpKeyword HelpLink", run: warning },
    Task { name: "Error", parameters: "Text Code File HelpKeyword HelpLink", run: error },
];

fn message(call: &mut Call) -> Result<()> {
    let text = call.text("Text")?;
    if same(&call.text("Importance")?, "high") && !text.is_empty() {
        call.log(Level::Message, text);
    }
    Ok(())
}

fn warning(call: &mut Call) -> Result<()> {
    call.log(Level::Warning, call.text("Text")?);
    Ok(())
}

fn error(call: &mut Call) -> Result<()> {
    Err(Error::new(
        Some(call.text("Text")?).filter(|text| !text.is_empty()).unwrap_or("an Error task ran".into()),
    ))
}

/// One batch of one task.
struct Call<'c, 'r> {
    run: &'c mut Run<'r>,
    element: &'c Element,
    bucket: &'c Bucket,
    outputs: Vec<(&'static str, Vec<Item>)>,
}

impl Call<'_, '_> {
    fn expander(&self) -> Expander<'_> {
        self.bucket.expander(self.run.project, &self.element.location)
    }

    fn raw(&self, name: &str) -> Option<&str> {
        self.element.attributes.iter().find(|(key, _)| same(key, name)).map(|(_, value)| &**value)
    }

    fn text(&self, name: &str) -> Result<String> {
        self.expander().plain(self.raw(name).unwrap_or_default())
    }

    fn list(&self, name: &str) -> Result<Vec<String>> {
        self.expander().list(self.raw(name).unwrap_or_default())
    }

    fn items(&self, name: &str) -> Result<Vec<Item>> {
        self.expander().items(self.raw(name).unwrap_or_default())
    }

    fn flag(&self, name: &str, default: bool) -> Result<bool> {
        match self.text(name)?.trim() {
            "" => Ok(default),
            text => boolean(text)
                .ok_or_else(|| Error::new(format!("{name} is {}, not true or false", quoted(text)))),
        }
    }

    /// The one file or folder that a parameter names.
    fn path(&self, name: &str) -> Result<PathBuf> {
        match &self.items(name)?[..] {
            [item] => Ok(self.path_of(item)),
            items => bail!("{name} must name one path, and names {}", items.len()),
        }
    }

    fn path_of(&self, item: &Item) -> PathBuf {
        paths::full_path(self.run.project.directory(), &item.identity())
    }

    fn item(&self, identity: &str) -> Item {
        Item::new(identity, &self.element.location)
    }

    fn output(&mut self, name: &'static str, items: Vec<Item>) {
        self.outputs.push((name, items));
    }

    fn log(&mut self, level: Level, text: String) {
        self.run.engine.log(level, text, &self.element.location);
    }

    /// Turns the `<Output>` elements into changes. Unless `is_complete`, outputs that are missing are skipped.
    fn gather(&self, is_complete: bool, changes: &mut Vec<Change>) -> Result<()> {
        for output in self.element.children.iter() {
            let expander = self.expander();
            if !expander.holds(output.condition())? {
                continue;
            }
            let parameter = expander.plain(output.get("TaskParameter"))?;
            let mut items = match self.outputs.iter().find(|(name, _)| same(name, &parameter)) {
                Some((_, items)) => items.clone(),
                None if self.raw(&parameter).is_some() => self.items(&parameter)?,
                None if is_complete => bail!("the {} task has no output `{parameter}`", self.element.name),
                None => continue,
            };
            let (item_type, property) =
                (expander.plain(output.get("ItemName"))?, expander.plain(output.get("PropertyName"))?);
            if is_name(&item_type) && property.is_empty() {
                items.retain(|item| !item.identity.is_empty());
                self.run.project.apply_definitions(&item_type, &mut items);
                changes.push(Change::Add(item_type.into(), items));
            } else if !is_name(&property) || !item_type.is_empty() {
                return Err(Error::new("<Output> needs a valid ItemName or PropertyName, not both")
                    .at(&output.location));
            } else {
                let value = items.iter().map(|item| &*item.identity).collect::<Vec<_>>().join(";").into();
                changes.push(Change::Set(
                    property.into(),
                    Property { value, location: Some(output.location.clone()) },
                ));
            }
        }
        Ok(())
    }

    fn task(&self) -> Result<&'static Task> {
        let name = self.element.name.rsplit('.').next().unwrap_or_default();
        let all = [LOGGING, exec::TASKS, files::TASKS, lists::TASKS, projects::TASKS, transfer::TASKS];
        let Some(task) = all.into_iter().flatten().find(|task| same(task.name, name)) else {
            let kind = if self.run.project.compiled_tasks.contains(name) {
                "is compiled code"
            } else {
                "is not built in"
            };
            return Err(Error::unsupported(format!("the task `{name}` {kind}")));
        };
        let parameters = || task.parameters.split_whitespace();
        let common = ["Condition", "ContinueOnError", "MSBuildRuntime", "MSBuildArchitecture"];
        for (key, _) in self.element.attributes.iter() {
            if !parameters().chain(common).any(|known| same(known.trim_end_matches('!'), key)) {
                return Err(Error::unsupported(format!(
                    "the built-in {} task has no parameter `{key}`",
                    task.name
                )));
            }
        }
        match parameters().filter_map(|name| name.strip_suffix('!')).find(|name| self.raw(name).is_none()) {
            Some(missing) => bail!("the {} task needs the parameter `{missing}`", task.name),
            None => Ok(task),
        }
    }

    /// Runs the task, and says whether it succeeded. An error means that the target stops.
    fn execute(&mut self) -> Result<bool> {
        let policy = self.text("ContinueOnError")?;
        match (self.task()?.run)(self) {
            Ok(()) => return Ok(true),
            Err(error) if error.unsupported => return Err(error),
            Err(error) if same(&policy, "ErrorAndContinue") => {
                self.run.project.progress.deferred.get_or_insert(error.at(&self.element.location));
            }
            Err(error) if same(&policy, "WarnAndContinue") || boolean(&policy) == Some(true) => {
                self.log(Level::Warning, error.message);
            }
            Err(error) => return Err(error),
        }
        Ok(false)
    }
}

/// Runs a task once for each batch. If the target `is_up_to_date`, only outputs that are also inputs are set.
pub(crate) fn run(run: &mut Run, element: &Element, is_up_to_date: bool) -> Result<()> {
    let own = |wants_condition| {
        element.attributes.iter().filter(move |(name, _)| (&**name == "Condition") == wants_condition)
    };
    let of_outputs = element.children.iter().flat_map(|output| output.attributes.iter());
    let texts: Vec<_> = own(false).chain(of_outputs).chain(own(true)).map(|(_, value)| &**value).collect();
    let (mut changes, mut succeeded) = (Vec::new(), None);
    let result = buckets(run.project, &texts, None)?.iter().try_for_each(|bucket| {
        let mut call = Call { run, element, bucket, outputs: Vec::new() };
        if !call.expander().holds(element.condition())? {
            return Ok(());
        }
        let outcome = if is_up_to_date { Ok(true) } else { call.execute() };
        let is_good = matches!(outcome, Ok(true));
        succeeded = Some(is_good);
        let gathered = call.gather(is_good && !is_up_to_date, &mut changes).at(&element.location);
        outcome.and(gathered)
    });
    let last_result = |succeeded: bool| Property { value: succeeded.to_string().into(), location: None };
    changes.extend(
        succeeded.map(|succeeded| Change::Set("MSBuildLastTaskResult".into(), last_result(succeeded))),
    );
    run.project.state.apply(changes).and(result)
}
