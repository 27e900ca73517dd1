//! The reports that go to files.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Report, Summary, events, github, junit};
use crate::event::Event;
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
            let opened = make_parent(path)
                .and_then(|()| File::options().append(true).create(true).open(path));
            // A device or a pipe has nothing to empty.
            files.events =
                note(&mut files.problems, path, opened).inspect(|file| drop(file.set_len(0)));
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

    pub fn finish(&mut self, summary: &Summary) {
        self.write_reports(summary, true);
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
            // What goes to a device or a pipe cannot be taken back.
            let is_stream = path.starts_with("/dev") && !path.starts_with("/dev/shm")
                || path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
            let written = match (is_stream, is_final) {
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

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    File::options().append(true).create(true).open(path)?.write_all(text.as_bytes())
}

/// Replaces a file whole, through a symlink and with its mode kept.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    make_parent(path)?;
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut draft = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(Path::new(".")))?;
    if let Ok(old) = path.metadata() {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(text.as_bytes())?;
    draft.persist(path)?;
    Ok(())
}
