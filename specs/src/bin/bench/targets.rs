//! The table of figures beside their targets.

use crate::samples::{Samples, rounded};

/// One figure and the bounds that it is held to. Lower is better.
pub struct Row {
    what: String,
    shown: String,
    value: f64,
    unit: &'static str,
    limit: f64,
    aim: Option<f64>,
}

impl Row {
    fn new(what: &str, shown: String, value: f64, unit: &'static str, limit: f64) -> Self {
        Self { what: what.into(), shown, value, unit, limit, aim: None }
    }

    pub fn count(what: &str, count: f64, limit: f64) -> Self {
        Self::new(what, count.to_string(), count, "", limit)
    }

    pub fn memory(what: &str, mib: f64, limit: f64) -> Self {
        Self::new(what, format!("{} MiB", rounded(mib)), mib, " MiB", limit)
    }

    pub fn time(what: &str, samples: &Samples, limit: f64) -> Self {
        Self::new(what, samples.to_string(), samples.median(), " ms", limit)
    }

    pub fn ratio(what: &str, ours: &Samples, base: &Samples, limit: f64) -> Self {
        let ratio = ours.median() / base.median();
        let shown = format!("{}×: {ours} against {base}", rounded(ratio));
        Self::new(what, shown, ratio, "×", limit)
    }

    /// Also gives the figure to aim for.
    pub fn aim(mut self, aim: f64) -> Self {
        self.aim = Some(aim);
        self
    }

    fn judge(&self, bound: f64) -> String {
        let verdict = if self.value <= bound { "met" } else { "**missed**" };
        format!("{bound}{}, {verdict}", self.unit)
    }
}

pub fn print(rows: &[Row]) {
    println!("| what | measured | at most | aim |\n|---|---|---|---|");
    for row in rows {
        let aim = row.aim.map(|aim| row.judge(aim)).unwrap_or_default();
        let limit = row.judge(row.limit);
        println!("| {} | {} | {limit} | {aim} |", row.what, row.shown);
    }
}
