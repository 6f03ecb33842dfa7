//! The results, printed as Markdown as they come.

use std::time::Duration;

pub struct Table(());

pub fn mib(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

pub fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples[samples.len() / 2]
}

pub fn shown(duration: Duration) -> String {
    if duration < Duration::from_secs(1) {
        format!("{:.1} ms", millis(duration))
    } else {
        format!("{:.2} s", duration.as_secs_f64())
    }
}

pub fn compared(took: Duration, base: Duration) -> String {
    format!("{}, {:.2}x {}", shown(took), took.div_duration_f64(base), shown(base))
}

impl Table {
    pub fn new() -> Self {
        println!("| measure | result | target | |\n| --- | --- | --- | --- |");
        Self(())
    }

    pub fn section(&mut self, title: &str) {
        println!("| **{title}** | | | |");
    }

    pub fn note(&mut self, measure: &str, result: String) {
        println!("| {measure} | {result} | | |");
    }

    pub fn time(&mut self, measure: &str, took: Duration) {
        self.note(measure, shown(took));
    }

    pub fn at_most(&mut self, measure: &str, result: String, value: f64, limit: f64, unit: &str) {
        println!("| {measure} | {result} | {limit}{unit} | {} |", if value <= limit { "met" } else { "MISSED" });
    }

    pub fn count(&mut self, measure: &str, count: usize, limit: u32) {
        self.at_most(measure, count.to_string(), count as f64, limit.into(), "");
    }

    pub fn within(&mut self, measure: &str, took: Duration, limit_ms: f64) {
        self.at_most(measure, shown(took), millis(took), limit_ms, " ms");
    }

    pub fn memory(&mut self, measure: &str, bytes: u64, limit: f64) {
        self.at_most(measure, format!("{:.1} MiB", mib(bytes)), mib(bytes), limit, " MiB");
    }

    pub fn ratio(&mut self, measure: &str, took: Duration, base: Duration, limit: f64) {
        self.at_most(measure, compared(took, base), took.div_duration_f64(base), limit, "x");
    }
}
