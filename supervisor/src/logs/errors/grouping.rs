//! Telling, line by line, which lines of a log make up one error.

use super::is_error_line;
use super::trace::Trace;

#[derive(Default)]
pub struct Grouping(Option<Trace>);

impl Grouping {
    /// Takes the log's next line, and says whether it belongs to an error that began above it.
    pub fn continues(&mut self, line: &str) -> bool {
        let continues = self.0.as_mut().is_some_and(|trace| trace.take(line));
        if !continues {
            self.0 = is_error_line(line).then(|| Trace::begin(line));
        }
        continues
    }
}
