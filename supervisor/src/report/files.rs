//! The reports that go to files.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Report, Summary, events, github, junit};
use crate::event::Event;
use crate::files::{is_stream, make_parent, open_to_append, replace, restore_if_removed};
use crate::output::is_github_actions;

#[derive(Clone, Debug, Default)]
pub struct ReportPaths {
    pub report: Option<PathBuf>,
    pub junit: Option<PathBuf>,
    pub events: Option<PathBuf>,
}

#[derive(Default)]
pub struct ReportFiles {
    paths: ReportPaths,
    events: Option<File>,
    /// What could not be written.
    pub problems: Vec<String>,
}

impl ReportFiles {
    /// Writes the reports as `error` at once, so that a run that is killed leaves no old pass.
    pub fn begin(paths: ReportPaths, summary: &Summary) -> Self {
        let absolute =
            |path: Option<PathBuf>| path.map(|path| std::path::absolute(&path).unwrap_or(path));
        let ReportPaths { report, junit, events } = paths;
        let paths = ReportPaths {
            report: absolute(report),
            junit: absolute(junit),
            events: absolute(events),
        };
        let mut files = Self { paths, ..Self::default() };
        files.write_reports(summary, false);
        if let Some(path) = &files.paths.events {
            let fresh = || make_parent(path).and_then(|()| File::create(path)).map(drop);
            let opened =
                if is_stream(path) { Ok(()) } else { fresh() }.and_then(|()| open_to_append(path));
            files.events = note(&mut files.problems, path, opened);
        }
        files
    }

    pub fn observe(&mut self, event: &Event, summary: &Summary) {
        if let (Some(file), Some(path)) = (&mut self.events, &self.paths.events)
            && let Some(line) = events::line(event, summary)
            && note(&mut self.problems, path, file.write_all(line.as_bytes())).is_none()
        {
            self.events = None;
        }
    }

    /// A detached run must hold none of its caller's streams.
    pub fn release_streams(&mut self) {
        self.events.take_if(|_| self.paths.events.as_deref().is_some_and(is_stream));
    }

    pub fn finish(&mut self, summary: &Summary) {
        self.write_reports(summary, true);
        if let (Some(file), Some(path)) = (&self.events, &self.paths.events) {
            note(&mut self.problems, path, restore_if_removed(file, path));
        }
    }

    fn write_reports(&mut self, summary: &Summary, is_final: bool) {
        let json = |summary: &Summary| {
            serde_json::to_string_pretty(&Report::of(summary)).expect("a report is valid JSON")
                + "\n"
        };
        let formats = [
            (&self.paths.report, json as fn(&Summary) -> String),
            (&self.paths.junit, junit::render),
        ];
        for (path, render) in
            formats.into_iter().filter_map(|(path, render)| Some((path.as_ref()?, render)))
        {
            let written = match (is_stream(path), is_final) {
                (true, true) => append(path, &render(summary)),
                (true, false) => Ok(()),
                (false, _) => replace(path, &render(summary)),
            };
            note(&mut self.problems, path, written);
        }
    }

    /// A step summary is a courtesy, so a failure to write it fails nothing.
    pub fn add_step_summary(summary: &Summary) {
        if let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|_| is_github_actions())
        {
            let _ = append(Path::new(&path), &github::step_summary(summary));
        }
    }
}

fn note<T>(problems: &mut Vec<String>, path: &Path, result: io::Result<T>) -> Option<T> {
    result.map_err(|cause| problems.push(format!("cannot write {}: {cause}", path.display()))).ok()
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    open_to_append(path)?.write_all(text.as_bytes())
}
