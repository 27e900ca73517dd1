//! The reports that go to files.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use neo_harness_runstate::internal::model::RunInfo;

use super::document::Report;
use super::html::Page;
use super::overwrite::{check_at_start, check_since_start};
use super::summary::Summary;
use super::{events, github, junit};
use crate::model::{Ending, Event, Failure};
use crate::plan::Plan;
use crate::sys::{
    descriptor_named, is_callers_stream, is_fifo, is_inherited, is_stream, make_parent,
    open_to_append, replace_file, restore_if_removed, write_patiently,
};

type Fail<'a> = &'a mut dyn FnMut(Failure) -> Ending;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Json,
    Junit,
    Html,
}

#[derive(Clone, Debug, Default)]
pub struct ReportPaths {
    pub report: Option<PathBuf>,
    pub junit: Option<PathBuf>,
    pub events: Option<PathBuf>,
    pub html: Option<PathBuf>,
    pub step_summary: Option<PathBuf>,
}

/// A report that is written whole.
struct Document {
    path: PathBuf,
    format: Format,
    /// A stream is opened at the start, so that a FIFO without a reader is refused then.
    stream: Option<File>,
    /// What its file was last given.
    written: String,
}

#[derive(Default)]
pub struct ReportFiles {
    documents: Vec<Document>,
    /// It is told of the run only if it is to be written.
    page: Page,
    events: Option<(PathBuf, File)>,
    /// With its open file, if it is a FIFO.
    step_summary: Option<(PathBuf, Option<File>)>,
    problems: Problems,
}

/// Each file that could not be written is told of once, and has `None` from then on.
#[derive(Default)]
struct Problems(IndexMap<PathBuf, Option<Failure>>);

impl ReportFiles {
    /// Writes the reports as `error` at once, so that a run that is killed leaves no old pass.
    pub fn begin(paths: ReportPaths, summary: &Summary) -> Self {
        let mut files = Self::default();
        let problems = &mut files.problems;
        let ReportPaths { report, junit, events, html, step_summary } = paths;
        let paths = [(report, false), (junit, true), (events, false), (html, false)];
        let [report, junit, events, html] = paths.map(|(path, is_junit)| {
            let path = path.map(|path| std::path::absolute(&path).unwrap_or(path))?;
            // By the time of writing, the number could be that of a file of our own.
            let checked = match descriptor_named(&path) {
                Some(fd) if !is_inherited(fd) => {
                    Err(io::Error::other("that descriptor is not open"))
                }
                _ => check_at_start(&path, is_junit),
            };
            problems.note(&path, checked).map(|()| path)
        });
        if let Some(path) = repeated(&[&report, &junit, &events, &html]) {
            let advice = "give --report, --junit, --events and --html a file each";
            let failure = Failure::setup(format!("{} is named twice; {advice}", path.display()));
            problems.0.insert(path.clone(), Some(failure));
        }
        let document = |(path, format): (Option<PathBuf>, Format)| {
            let path = path?;
            let stream = is_stream(&path).then(|| open_to_append(&path)).transpose();
            Some(Document {
                stream: problems.note(&path, stream)?,
                path,
                format,
                written: String::new(),
            })
        };
        let documents = [(report, Format::Json), (junit, Format::Junit), (html, Format::Html)];
        files.documents = documents.into_iter().filter_map(document).collect();
        files.step_summary = step_summary.and_then(|path| {
            let fifo = is_fifo(&path).then(|| open_to_append(&path)).transpose();
            problems.note(&path, fifo).map(|fifo| (path, fifo))
        });
        for document in files.documents.iter_mut().filter(|it| it.stream.is_none()) {
            let replaced = document.replace(summary, &files.page);
            files.problems.note(&document.path, replaced);
        }
        if let Some(path) = events {
            let fresh = || make_parent(&path).and_then(|()| File::create(&path)).map(drop);
            let opened = if is_stream(&path) { Ok(()) } else { fresh() }
                .and_then(|()| open_to_append(&path));
            files.events = files.problems.note(&path, opened).map(|file| (path, file));
        }
        files
    }

    /// The next report that could not be written.
    pub fn take_problem(&mut self) -> Option<Failure> {
        self.problems.0.values_mut().find_map(Option::take)
    }

    /// Learns of the services, once the run has begun.
    pub fn introduce(&mut self, info: &RunInfo, plan: &Plan) {
        if self.wants_page() {
            self.page = Page::new(info, plan);
        }
    }

    /// A test at a terminal must keep it, so there its output cannot be copied.
    pub fn wants_test_output(&self) -> bool {
        self.wants_page() && !io::stdout().is_terminal()
    }

    fn wants_page(&self) -> bool {
        self.documents.iter().any(|document| document.format == Format::Html)
    }

    /// The last event waits for `finish`, which may yet change it.
    pub fn observe(&mut self, event: &Event, summary: &Summary) {
        if self.wants_page() {
            self.page.observe(event, summary);
        }
        if matches!(event, Event::HeldAfterFailure(_)) {
            self.replace_documents(summary);
        }
        if !matches!(event, Event::RunEnded { .. }) {
            self.write_event(event, summary);
        }
    }

    /// A detached run must hold none of its caller's streams, since their readers wait for the
    /// end. Nobody waits on a regular file. Returns the documents that will go unwritten.
    pub fn release_streams(&mut self) -> Vec<PathBuf> {
        let is_passed_file = |path: &Path| descriptor_named(path).is_some() && path.is_file();
        self.events.take_if(|(path, _)| is_stream(path) && !is_passed_file(path));
        let is_callers =
            |it: &mut Document| is_callers_stream(&it.path) && !is_passed_file(&it.path);
        self.documents.extract_if(.., is_callers).map(|document| document.path).collect()
    }

    /// A report that cannot be written fails the run, and the others must say so. What cannot be
    /// taken back therefore goes last, and the files are written again if anything has failed.
    /// `fail` gives the run's ending after one more failure.
    pub fn finish(&mut self, summary: &mut Summary, fail: Fail<'_>) {
        let failures = summary.failures.len();
        self.replace_documents(summary);
        self.report_problems(summary, fail);
        // Where they share a stream, the events come before the documents.
        if self.events.as_ref().is_some_and(|(path, _)| is_stream(path)) {
            self.close_events(summary, fail);
        }
        let streams: Vec<_> = self.documents.extract_if(.., |it| it.stream.is_some()).collect();
        for Document { path, format, stream, .. } in streams {
            let text = format.render(summary, &self.page);
            let written = stream.iter().try_for_each(|it| write_patiently(it, text.as_bytes()));
            self.problems.note(&path, written);
            self.report_problems(summary, fail);
        }
        self.close_events(summary, fail);
        if summary.failures.len() > failures {
            self.replace_documents(summary);
        }
        // A step summary is a courtesy, so a failure to write it fails nothing.
        if let Some((path, fifo)) = self.step_summary.take() {
            let text = github::step_summary(summary);
            let file = fifo.map_or_else(|| open_to_append(&path), Ok);
            let _ = file.and_then(|file| write_patiently(&file, text.as_bytes()));
        }
    }

    pub fn omit_step_summary(&mut self) {
        self.step_summary = None;
    }

    fn close_events(&mut self, summary: &mut Summary, fail: Fail<'_>) {
        self.write_event(&Event::RunEnded { ending: summary.ending, logs: None }, summary);
        if let Some((path, file)) = self.events.take() {
            self.problems.note(&path, restore_if_removed(&file, &path));
        }
        self.report_problems(summary, fail);
    }

    /// Turns the problems into failures of the run.
    fn report_problems(&mut self, summary: &mut Summary, fail: Fail<'_>) {
        while let Some(failure) = self.take_problem() {
            let (ending, event) = (fail(failure.clone()), Event::Failure(failure));
            summary.absorb(&event);
            summary.absorb(&Event::RunEnded { ending, logs: None });
            self.write_event(&event, summary);
        }
    }

    fn write_event(&mut self, event: &Event, summary: &Summary) {
        if let Some((path, file)) = &self.events
            && let Some(line) = events::line(event, summary)
            && let written =
                check_since_start(path, "").and_then(|()| write_patiently(file, line.as_bytes()))
            && self.problems.note(path, written).is_none()
        {
            self.events = None;
        }
    }

    fn replace_documents(&mut self, summary: &Summary) {
        for document in self.documents.iter_mut().filter(|it| it.stream.is_none()) {
            let replaced = check_since_start(&document.path, &document.written)
                .and_then(|()| document.replace(summary, &self.page));
            self.problems.note(&document.path, replaced);
        }
    }
}

impl Document {
    fn replace(&mut self, summary: &Summary, page: &Page) -> io::Result<()> {
        self.written = self.format.render(summary, page);
        replace_file(&self.path, &self.written)
    }
}

impl Problems {
    fn note<T>(&mut self, path: &Path, result: io::Result<T>) -> Option<T> {
        let failure = |cause| Failure::setup(format!("cannot write {}: {cause}", path.display()));
        result.map_err(|cause| self.0.entry(path.into()).or_insert(Some(failure(cause)))).ok()
    }
}

impl Format {
    fn render(self, summary: &Summary, page: &Page) -> String {
        match self {
            Self::Json => json(summary),
            Self::Junit => junit::render(summary),
            Self::Html => page.render(summary),
        }
    }
}

fn json(summary: &Summary) -> String {
    serde_json::to_string_pretty(&Report::of(summary)).expect("a report is valid JSON") + "\n"
}

/// A file that two reports would overwrite in turn. A stream can take both.
fn repeated<'a>(paths: &[&'a Option<PathBuf>]) -> Option<&'a PathBuf> {
    let given = || paths.iter().filter_map(|path| path.as_ref());
    given().find(|path| given().filter(|other| other == path).count() > 1 && !is_stream(path))
}
