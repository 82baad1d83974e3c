//! Turns each kind of spec into the same jobs.

mod builder;
mod device_test;
mod error;
mod gyre_toml;
mod helix;
mod project;
mod request;
pub mod retry_rules;
mod spec;
mod text;

pub use error::{Location, PlanError};
pub use helix::{CompletedItem, HandOver, HookOutput, Hooks, eval, install_sdk};
pub use request::{Plan, Request, Sending};
pub use text::read_text;

use spec::{Kind, Spec};

/// Reads the spec that `request` names. Nothing is sent, and no payload is read.
pub fn plan(request: &Request) -> Result<Plan, PlanError> {
    let spec = Spec::find(&request.spec)?;
    let mut plan = read(&spec, request)?;
    complete(&mut plan, &spec.path, request.allow_empty).map(|()| plan)
}

/// Applies what holds for every kind of spec.
fn complete(plan: &mut Plan, spec: &std::path::Path, allow_empty: bool) -> Result<(), PlanError> {
    plan.jobs.retain(|job| !job.items.is_empty());
    if plan.jobs.is_empty() && !allow_empty {
        return Err(PlanError::new(format!("{} selects no work", spec.display()))
            .help("add a work item, or pass --allow-empty if that is intended"));
    }
    for job in &mut plan.jobs {
        if job.labels.project.is_empty() {
            job.labels.project = project::default_name(spec);
        }
    }
    retry_rules::discover(plan, spec.parent().unwrap_or(spec))
}

fn read(spec: &Spec, request: &Request) -> Result<Plan, PlanError> {
    match spec.kind {
        Kind::Helix => helix::plan(&spec.path, request),
        Kind::Toml => gyre_toml::plan(&spec.path, request),
    }
}
