//! A launcher's life, from its first step to its exit.

use std::error::Error;
use std::os::fd::AsFd;
use std::time::Instant;

use neo_harness_runstate::internal::sys::ExitWatch;

use super::caller::Caller;
use super::reporters::Reporters;
use super::settings::Settings;
use super::shared_run::NOTICEABLE;
use super::target::{Finder, Found, Target};
use super::workspace::{open_state, read_journal};
use crate::machine::Input;
use crate::model::{Ending, Event, Failure, Mode};
use crate::report::{Summary, Terminal, Tone};
use crate::runtime::{Adoption, OpeningSweep, Runtime, Signals, Triggers, launch};

/// Signals, the deadline and the report files apply from the first step, so an error in `target`
/// is reported like any other failure.
pub fn supervise(settings: &Settings, target: Result<Target, Failure>) -> ! {
    supervise_for(None, settings, target)
}

pub(super) fn supervise_for(
    caller: Option<Caller>,
    settings: &Settings,
    target: Result<Target, Failure>,
) -> ! {
    let mut triggers = Triggers::default();
    let watched = watch(&mut triggers, settings, caller.as_ref());
    let mut reporters = Reporters::begin(settings, caller);
    let target = reporters.files.take_problem().map_or(watched.and(target), Err);
    let begun = target.and_then(|target| {
        begin(settings, target, &mut triggers, &mut reporters).map_err(|it| Failure::of_error(&*it))
    });
    let mut runtime = match begun {
        Ok(Some(runtime)) => runtime,
        Ok(None) => reporters.end_without_run(None, Ending::PASSED),
        Err(failure) => {
            let (cause, ending) =
                triggers.interruption().unwrap_or((Event::Failure(failure), Ending::ERROR));
            reporters.end_without_run(Some(cause), ending)
        }
    };
    if runtime.run_until_holding(&mut |event| reporters.observe(event))
        && let Err(error) = hold(settings, &mut runtime, &mut reporters)
    {
        runtime.fail(Failure::of_error(&*error));
    }
    runtime.finish(&mut |event| reporters.observe(event));
    // Files come first, because stderr may be slow.
    reporters.files.finish(&mut reporters.summary, &mut |failure| runtime.fail_late(failure));
    runtime.conclude(reporters.summary.conclusion());
    reporters.exit(runtime.triggers.signals.as_mut())
}

fn watch(
    triggers: &mut Triggers,
    settings: &Settings,
    caller: Option<&Caller>,
) -> Result<(), Failure> {
    triggers.signals = Some(Signals::catch().map_err(cannot_begin)?);
    triggers.time_limit = settings.deadline;
    triggers.has_user_failed = settings.mode == Mode::Client;
    if let Some(caller) = caller {
        let at_its_end = match settings.mode {
            Mode::Client => Input::Release,
            _ => Input::Failed(Failure::setup("`up` did not hand the run over")),
        };
        triggers.caller = Some((caller.channel.try_clone().map_err(cannot_begin)?, at_its_end));
    }
    for &pid in &settings.owners {
        let absent =
            || Failure::setup(format!("--owner-pid names {pid}, but no such process is running"));
        triggers.owners.push(ExitWatch::open(pid).map_err(Failure::setup)?.ok_or_else(absent)?);
    }
    Ok(())
}

/// `None` if the caller has been told of a live run, and that is all.
fn begin(
    settings: &Settings,
    target: Target,
    triggers: &mut Triggers,
    Reporters { terminal, files, summary, caller, explains }: &mut Reporters,
) -> Result<Option<Runtime>, Box<dyn Error>> {
    let state = open_state(settings.state_dir.as_deref())?;
    let mut refreshed = Vec::new();
    let found = Finder { settings, state: &state, triggers, terminal, refreshed: &mut refreshed }
        .find(target)?;
    caller.iter_mut().for_each(|caller| caller.refreshed.clone_from(&refreshed));
    let (mut options, _turn) = match found {
        Found::Work(options, turn) => (options, turn),
        Found::Nothing => {
            *explains = false;
            return Ok(None);
        }
        Found::Live(run) => {
            terminal.flush();
            caller.iter_mut().try_for_each(|caller| caller.tell_ready(&run, true))?;
            files.omit_step_summary();
            *explains = false;
            return Ok(None);
        }
    };
    terminal.verbosity.stream = options.follow_output;
    options.copies_test_output = files.wants_test_output();
    options.adoption = Some(Adoption::begin().map_err(cannot_begin)?);
    // That takes a process with one thread.
    let changes_network = options.work.changes_network();
    if changes_network {
        terminal.flush();
    }
    let runtime = launch(options, triggers, &state, summary.run, |opening, triggers| {
        sweep(opening, triggers, terminal)?;
        if changes_network {
            terminal.flush();
        }
        Ok(())
    })?;
    *summary = Summary::new(&runtime.info, runtime.plan());
    summary.warnings.extend(terminal.warnings.drain(..));
    files.introduce(&runtime.info, runtime.plan());
    if let Some((caller, run)) = caller.as_mut().zip(runtime.info.attached_to) {
        caller.attach(state.run(run));
        files.omit_step_summary();
    }
    Ok(Some(runtime))
}

/// Sweeps on a thread, so that a signal need not wait. What is left stays for the next sweep.
fn sweep(
    sweep: OpeningSweep,
    triggers: &mut Triggers,
    terminal: &mut Terminal,
) -> Result<(), Failure> {
    let (done, closed_when_done) = std::io::pipe().map_err(cannot_begin)?;
    let sweeping =
        std::thread::Builder::new().spawn(move || (sweep.run(), drop(closed_when_done)).0);
    let sweeping = sweeping.map_err(cannot_begin)?;
    let mut explain_at = Some(Instant::now() + NOTICEABLE);
    while !triggers.wait_for(Some(done.as_fd()), explain_at.take())? {
        terminal.inform(Tone::Quiet, "sweeping", "what a crashed run left");
    }
    let warnings = sweeping.join().expect("the sweep does not panic")?;
    warnings.iter().for_each(|warning| terminal.warn(warning));
    Ok(())
}

/// Every service is ready, and there is no test.
fn hold(
    settings: &Settings,
    runtime: &mut Runtime,
    reporters: &mut Reporters,
) -> Result<(), Box<dyn Error>> {
    let (info, id) = (&runtime.info, runtime.info.id);
    if reporters.caller.is_none() {
        let text = format!("run {id} until it is signalled; Ctrl-C stops it");
        reporters.terminal.inform(Tone::Quiet, "holding", text);
        return Ok(());
    }
    if let Some(ttl) = settings.ttl {
        let owners = settings.owners.iter().map(|pid| format!(", when pid {pid} exits"));
        // Inside another run, a bare `down` would mean that one.
        let needs_id = info.lane.is_some() || info.parent.is_some();
        let which = if needs_id { format!(" --run {id}") } else { String::new() };
        let ends = format!(
            "run {id} ends with `neo-harness down{which}`{}, or by itself after {}",
            owners.collect::<String>(),
            humantime::format_duration(ttl)
        );
        reporters.terminal.inform(Tone::Good, "up", ends);
        runtime.triggers.expires = Some(Instant::now() + ttl);
    }
    let used = runtime.plan().dir.state().run(info.attached_to.unwrap_or(id));
    let (journal, is_attached) = (read_journal(&used, info)?, info.attached_to.is_some());
    reporters.detach()?;
    runtime.stop_following_output();
    let tell = |caller: &mut Caller| caller.tell_ready(journal.view(), is_attached);
    Ok(reporters.caller.iter_mut().try_for_each(tell)?)
}

fn cannot_begin(cause: std::io::Error) -> Failure {
    Failure::setup(format!("cannot begin to supervise: {cause}"))
}
