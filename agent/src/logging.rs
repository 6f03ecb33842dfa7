//! Log output, and saying a lasting problem once.

use nexus_shared::model::text;
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

use crate::cli::{Common, LogFormat};

pub fn init(args: &Common) {
    // Only our own events, at any level: those of the HTTP stack can quote a body or a credential.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), args.log_level);
    let layer = fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let layer = match args.log_format {
        LogFormat::Text => layer.boxed(),
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(layer.with_filter(ours)).init();
}

/// Logs a problem when it starts or changes, not each time it is met.
#[derive(Default)]
pub struct Complaint(Option<String>);

impl Complaint {
    pub fn raise(&mut self, problem: impl std::fmt::Display) {
        let problem = text::printable(&problem.to_string());
        if self.0.as_ref() != Some(&problem) {
            tracing::warn!("{problem}");
            self.0 = Some(problem);
        }
    }

    pub fn clear(&mut self) {
        self.0 = None;
    }
}
