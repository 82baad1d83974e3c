use gyre_api::history::{HistoryFilter, MetricSample};

use super::history::Scope;
use crate::connection::Connection;
use crate::failure::{Exit, Result};
use crate::lookup;
use crate::output::{self, text};

#[derive(clap::Args)]
pub struct Metrics {
    /// Only this job's: its id, the start of it, or `last`
    job: Option<String>,
    /// Only the metric of this name
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    scope: Scope,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

const HEADER: [&str; 7] = ["time", "job", "queue", "item", "name", "value", "dimensions"];

impl Metrics {
    pub fn run(self, json: bool) -> Result {
        let farm = Connection::open()?.farm;
        let job = self.job.map(|typed| lookup::job(&*farm, &typed)).transpose()?.map(|job| job.id);
        let samples = farm.metrics(&HistoryFilter { job, ..self.scope.filter(self.name) })?;
        if json {
            output::print_json(&serde_json::json!({ "metrics": samples }))?;
        } else if self.csv {
            let mut writer = csv::Writer::from_writer(std::io::stdout().lock());
            let mut rows = std::iter::once(HEADER.map(String::from))
                .chain(samples.iter().map(|sample| row(sample, cell)));
            rows.try_for_each(|row| writer.write_record(row)).map_err(std::io::Error::from)?;
            writer.flush()?;
        } else {
            let rows = samples.iter().map(|sample| row(sample, text::line)).collect();
            output::print_table(HEADER, rows, "No item has sent such a metric.")?;
        }
        Ok(Exit::Passed)
    }
}

fn row(sample: &MetricSample, safe: fn(&str) -> String) -> [String; 7] {
    let MetricSample { metric, job, queue, item, sent_at, .. } = sample;
    let time = jiff::Timestamp::from_millisecond(*sent_at).unwrap_or_default().to_string();
    let dimensions = serde_json::json!(metric.dimensions).to_string();
    [
        time,
        job.to_string(),
        safe(queue),
        safe(item),
        safe(&metric.name),
        metric.value.to_string(),
        safe(&dimensions),
    ]
}

/// Text that a spreadsheet will not take for a formula.
fn cell(text: &str) -> String {
    let is_formula = text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text.to_owned() }
}
