//! An anchor's loop behind the gate: start the program, follow orders, and report the end.

use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use neo_harness_runstate::internal::model::{Mark, StopOutcome};
use neo_harness_runstate::internal::sys::{Grouping, SignalSetup, readable_among_or_room_in};
use neo_harness_runstate::{Owned, Process};
use nix::sys::signal::Signal;

use super::launcher::Launcher;
use super::notes::Notes;
use super::protocol::{Message, Order};
use super::state::{Anchor, AnchorState, StopRequest};
use super::streams::Streams;
use super::tee::Tee;
use crate::model::{Intervention, Job, describe_process, listing};
use crate::sys::{self, SignalQueue};

pub fn supervise(
    job: Job,
    orders: Vec<Order>,
    launcher: &mut Launcher,
    signals: &SignalQueue,
) -> io::Result<()> {
    // SAFETY: an anchor is a new process and a subreaper, and it never installs a signal handler.
    #[allow(unsafe_code)]
    let (tree, signal_setup) =
        unsafe { (Owned::own_descendants(&job.spare)?, SignalSetup::unblocked(job.ignored)) };
    let mut tree = tree.leaving(job.user_daemons(), None).with_ports_of(job.record.as_ref());
    job.mark.into_iter().for_each(Mark::apply);
    let user = job.user.as_ref().map(|user| user.uid);
    let mut anchor = Anchor {
        notes: Notes::open(&job),
        streams: job.capture.as_ref().map(|capture| Streams::open(capture, user)).transpose()?,
        // The test can do without the copy.
        tee: job.tee.as_ref().and_then(|capture| Tee::open(capture).ok()),
        signal_setup,
        job,
        launcher,
        signals,
        program: None,
        stop_request: StopRequest::None,
        orders,
        is_group_signalled: false,
        is_paused: false,
        is_killed: false,
        orphan_failure: None,
        is_orphan_exit_told: false,
        is_empty: false,
        has_looked_for_user_daemons: false,
        crashes_told: None,
    };
    anchor.start_program(&mut tree);
    let mut state = AnchorState::Serving(tree);
    loop {
        for order in std::mem::take(&mut anchor.orders) {
            anchor.follow_order(&order, &mut state);
        }
        if anchor.launcher.exit.is_none() && !anchor.job.outlives_launcher {
            anchor.stop_request = anchor.stop_request.max(StopRequest::Stop);
        }
        state = anchor.advance(state);
        match state {
            AnchorState::Done(outcome) => break anchor.finish(outcome),
            _ => anchor.wait(&mut state),
        }
    }
    Ok(())
}

impl Anchor<'_> {
    fn start_program(&mut self, tree: &mut Owned) {
        let grouping = self.job.join_group.map_or(Grouping::NewGroup, Grouping::Join);
        match self.spawn(&self.job.exec, grouping, true) {
            Ok(program) => {
                self.notes.program_started(program.pid());
                self.notes.still_alive();
                self.launcher.tell(&Message::Started { pid: program.pid() });
                tree.set_program(&program);
                self.program = Some(program);
            }
            Err(error) => {
                self.launcher.tell(&Message::NotStarted(error));
                (self.is_empty, self.stop_request) = (true, StopRequest::Stop);
            }
        }
        self.tee.iter_mut().for_each(Tee::close_ends);
        if self.streams.is_none() {
            let _ = sys::release_standard_streams();
        }
    }

    /// Sleeps until something happens, and takes note of it.
    fn wait(&mut self, state: &mut AnchorState) {
        let deadline = match state {
            AnchorState::Serving(_) => self.notes.deadline(),
            AnchorState::Done(_) => None,
            AnchorState::Settling { until, .. } | AnchorState::StopCommand { until, .. } => {
                Some(*until)
            }
            AnchorState::Ladder { next_step, .. } => Some(*next_step),
        };
        let backlog = (!self.launcher.flush()).then(|| self.launcher.channel.as_fd());
        let exit = self.launcher.exit.as_ref().map(AsFd::as_fd);
        let orders = exit.and(Some(self.launcher.channel.as_fd()));
        let [output, notify] = self.streams.as_ref().map_or([None; 2], Streams::sources);
        let [stdout, stderr] = self.tee.as_ref().map_or([None; 2], Tee::sources);
        let sources = [output, notify, Some(self.signals.as_fd()), orders, exit, stdout, stderr];
        let sink = backlog.or_else(|| self.tee.as_ref()?.awaited_sink());
        let ready = readable_among_or_room_in(&sources, sink, deadline);
        self.notes.still_alive();
        self.tee.iter_mut().for_each(Tee::pump);
        if let Some(streams) = &mut self.streams {
            if ready[0] {
                streams.pump(self.launcher);
            }
            if ready[1] {
                streams.take_notifications(self.launcher);
            }
        }
        if ready[2] {
            self.take_signals(state);
        }
        if ready[3] || ready[4] {
            self.orders.extend(self.launcher.channel.receive());
        }
        if ready[4] || self.launcher.channel.is_closed() {
            self.launcher.exit = None;
        }
    }

    fn follow_order(&mut self, order: &Order, state: &mut AnchorState) {
        match (order, self.stop_request) {
            (&Order::Stop(mode), _) => self.accept_stop(mode, state),
            (&Order::Intervene(intervention), _) => {
                let result = match state {
                    AnchorState::Serving(tree) => self.intervene(intervention, tree),
                    _ => Err("it is stopping".to_owned()),
                };
                self.launcher.tell(&Message::Intervened(result));
            }
            (Order::SkipGrace, StopRequest::None | StopRequest::Stop) => {
                self.stop_request = StopRequest::SkipGrace(Instant::now())
            }
            (Order::ReportOutput, _) => {
                self.streams
                    .iter_mut()
                    .for_each(|streams| streams.report_next_output(self.launcher));
            }
            (Order::Flush, _) => {
                self.streams.iter_mut().for_each(|streams| streams.pump(self.launcher));
                self.launcher.tell(&Message::Flushed);
            }
            (Order::ReportDeaths, _) => {
                self.report_deaths(state);
                self.launcher.tell(&Message::Flushed);
            }
            (Order::Start(_) | Order::SkipGrace, _) => {}
        }
    }

    fn intervene(&mut self, intervention: Intervention, tree: &mut Owned) -> Result<(), String> {
        let refuses =
            |process: &Process| format!("{} belongs to another user", describe_process(process));
        match intervention {
            Intervention::Pause => {
                tree.pause().map_err(|refusing| match refusing {
                    Some(process) => refuses(&process),
                    None => "it has more processes, or shorter-lived ones, than can be followed"
                        .to_owned(),
                })?;
                self.is_paused = true;
            }
            Intervention::Resume => {
                tree.resume();
                self.is_paused = false;
            }
            Intervention::Signal(signal) => {
                let sent = tree.signal_main_process(self.program.as_ref(), signal);
                sent.map_err(|candidates| match candidates.as_slice() {
                    [only] => refuses(only),
                    others => listing("its main process could be any of", others)
                        .unwrap_or_else(|| "it has ended".to_owned()),
                })?;
                self.is_paused |= matches!(
                    signal,
                    Signal::SIGSTOP | Signal::SIGTSTP | Signal::SIGTTIN | Signal::SIGTTOU
                );
            }
        }
        Ok(())
    }

    fn finish(mut self, outcome: StopOutcome) {
        let mut state = AnchorState::Done(outcome.clone());
        self.pass_output_on();
        // Its reader waits for the end, and the anchor may have to stay.
        self.tee = None;
        self.stop_request = self.stop_request.max(StopRequest::Stop);
        if !self.is_empty {
            self.take_signals(&mut state);
        }
        self.streams.iter_mut().for_each(|streams| streams.finish(self.launcher));
        if let Some(socket) =
            self.job.capture.as_ref().and_then(|capture| capture.notify_socket.as_ref())
        {
            let _ = std::fs::remove_file(socket);
        }
        let has_survivors = !outcome.survivors.is_empty();
        self.notes.finish(&outcome, self.launcher.exit.is_some());
        self.launcher.tell(&Message::Done(outcome));
        self.launcher.drain();
        // Survivors can be proven only through their anchor, so it stays as long as they do.
        if has_survivors {
            let _ = self.launcher.channel.hang_up();
            while !self.is_empty {
                self.wait(&mut state);
            }
        }
    }
}
