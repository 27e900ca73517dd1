//! All that is told of a launcher's run: to the terminal, to the report files, and to its caller.

use neo_harness_runstate::internal::model::RunId;

use super::caller::Caller;
use super::settings::Settings;
use crate::model::{Ending, Event, Failure, Mode};
use crate::report::{ReportFiles, ReportPaths, Summary, Terminal, Verbosity};
use crate::runtime::{CANCELLING, Signals};
use crate::sys;

pub(super) struct Reporters {
    pub terminal: Terminal,
    pub files: ReportFiles,
    pub summary: Summary,
    pub caller: Option<Caller>,
    /// Whether the last lines on stderr are ours. A client's runner explains the end itself.
    pub explains: bool,
}

impl Reporters {
    pub fn begin(settings: &Settings, caller: Option<Caller>) -> Self {
        let summary = Summary::unstarted(RunId::mint());
        Self {
            files: ReportFiles::begin(settings.reports.clone(), &summary),
            terminal: Terminal::new(Verbosity { quiet: settings.quiet, stream: false }),
            explains: settings.mode != Mode::Client,
            summary,
            caller,
        }
    }

    pub fn observe(&mut self, event: &Event) {
        self.summary.absorb(event);
        self.files.observe(event, &self.summary);
        self.terminal.observe(event, &self.summary);
        self.caller.iter_mut().for_each(|caller| caller.observe(event, &self.summary));
    }

    /// Lets go of the caller's stdin, stdout, stderr, other descriptors and working directory.
    pub fn detach(&mut self) -> std::io::Result<()> {
        for path in self.files.release_streams() {
            let path = path.display();
            self.terminal
                .warn(&format!("{path} gets no report: `up` holds no pipe open; name a file"));
        }
        self.terminal.flush();
        self.terminal.verbosity = Verbosity { quiet: true, stream: false };
        let inherited = self.caller.iter().flat_map(|caller| &caller.descriptors);
        inherited.copied().try_for_each(sys::release_inherited)?;
        sys::release_standard_streams()?;
        std::env::set_current_dir("/")
    }

    /// Ends a launcher that has had no run of its own. Its reports are written all the same.
    pub fn end_without_run(mut self, cause: Option<Event>, ending: Ending) -> ! {
        self.summary.warnings.extend(self.terminal.warnings.drain(..));
        let events = [Some(Event::RunStarted), cause, Some(Event::RunEnded { ending, logs: None })];
        events.iter().flatten().for_each(|event| self.observe(event));
        let after_failure = if ending == Ending::PASSED { Ending::ERROR } else { ending };
        self.files.finish(&mut self.summary, &mut |_| after_failure);
        self.exit(None)
    }

    pub fn exit(mut self, signals: Option<&mut Signals>) -> ! {
        // Nothing is left to tear down, so from here a signal may simply end the process.
        let wanted = CANCELLING.into_iter().filter(|&signal| !sys::is_ignored(signal));
        wanted.for_each(sys::restore_default);
        let mut caught = signals.into_iter().flat_map(Signals::pending).map(|(signal, _)| signal);
        let late = caught.find(|signal| CANCELLING.contains(signal));
        match self.explains {
            true => self.terminal.conclude(&self.summary),
            false => self.terminal.leave(),
        }
        self.caller.iter_mut().for_each(|caller| caller.tell_end(&self.summary));
        match self.summary.ending.signal().or(late) {
            Some(signal) => sys::die_by(signal),
            None => sys::exit_now(self.summary.ending.exit_code),
        }
    }
}

/// For a command line that cannot be understood.
pub fn replace_reports(paths: ReportPaths, failure: Failure) {
    let mut summary = Summary::unstarted(RunId::mint());
    let mut files = ReportFiles::begin(paths, &summary);
    for event in [Event::RunStarted, Event::Failure(failure)] {
        summary.absorb(&event);
        files.observe(&event, &summary);
    }
    files.finish(&mut summary, &mut |_| Ending::ERROR);
}
