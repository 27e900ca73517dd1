//! Reading the keys that hold a duration. They are fixed before anything starts.

use std::time::Duration;

use super::child::ChildContext;
use super::variables::Variables;
use crate::config::{ConfigError, Text, values};

/// The variables for one child's durations.
#[derive(Clone, Copy)]
pub(super) struct Durations<'a> {
    variables: &'a Variables,
    context: &'a ChildContext,
    read: fn(&str) -> Result<Duration, String>,
}

impl<'a> Durations<'a> {
    pub(super) fn new(variables: &'a Variables, context: &'a ChildContext) -> Self {
        Self { variables, context, read: values::duration }
    }

    /// For `ready_timeout`, `live_timeout` and `grace`.
    pub(super) fn short(self) -> Self {
        Self { read: values::short_duration, ..self }
    }

    /// A key of the child's own.
    pub(super) fn own(self, text: &Option<Text>) -> Result<Option<Duration>, ConfigError> {
        let read = |text: &Text| {
            let expanded = self.variables.expand_early(text, self.context)?;
            (self.read)(&expanded).map_err(|why| ConfigError::new(why).at(text))
        };
        text.as_ref().map(read).transpose()
    }

    /// A top-level key, which is the same for every child.
    pub(super) fn shared(self, text: &Option<Text>) -> Result<Option<Duration>, ConfigError> {
        Durations { context: &ChildContext::default(), ..self }.own(text)
    }
}
