//! Making the victim's control requests, and waiting for their answers.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use rand::prelude::*;

use crate::actor;
use crate::journal::Event;
use crate::ledger::Asked;
use crate::lifecycle::State;
use crate::orders::{self, Order, Sabotage};
use crate::plan::{Ending, Mode, Phase, VICTIM};
use crate::records::Record;
use crate::request::{NO_TEST, Request, Round, Verb};
use crate::run::source_of;
use crate::stage::Exit;
use crate::trial::{Trial, VICTIM_TAG};

/// A start that has taken this long gives way to a stop or a restart.
const INTERRUPTIBLE: Duration = Duration::from_secs(1);

impl Trial<'_> {
    /// Plays the rounds of requests, and adds the records of each start to `records`.
    pub fn control(&mut self, records: &mut Vec<Record>) -> Result<()> {
        let plan = &self.plan.runs[VICTIM];
        for (index, round) in plan.control.rounds.iter().enumerate() {
            if !self.can_ask() {
                return Ok(());
            }
            self.add_victims_records(records)?;
            self.arm(Phase::Control(index))?;
            let began = Instant::now();
            let finished = self.play_round(round)?;
            self.disarm();
            if !finished {
                ensure!(self.harm.struck, "wrong status: a stop did not end a start that hung");
                self.runs[VICTIM].ledger.in_doubt = true;
                return Ok(());
            }
            self.close_round(began)?;
            self.recycle_ended_starts(records)?;
        }
        for (place, state) in self.runs[VICTIM].ledger.states.clone().into_iter().enumerate() {
            let verb = match (state, plan.ending) {
                (State::Stopped | State::Failed, _) if place == 0 => Verb::Start,
                // A paused service is excused from serving, and so are those that may wait for it.
                (State::Paused, Ending::ServerAils(_)) => Verb::Resume,
                _ => continue,
            };
            if plan.ending.harms_a_service() && self.can_ask() {
                let (beside, began) = (plan.mode == Mode::Detached, Instant::now());
                self.ask_and_wait(&[Request { verb, services: vec![place], beside }])?;
                self.close_round(began)?;
            }
        }
        Ok(())
    }

    /// Says whether every request came to an end.
    fn play_round(&mut self, round: &Round) -> Result<bool> {
        match round {
            Round::Together(requests) => {
                self.covered.insert(format!("requests at once: {}", requests.len()));
                self.ask_and_wait(requests)?;
            }
            Round::Refresh(restart) => self.refresh(restart)?,
            Round::FailedStart(restart) => {
                self.covered.insert("request: a start that fails".into());
                self.sabotage(restart, Sabotage::Exit)?;
            }
            Round::HungStart(restart, stop) => {
                self.covered.insert("request: a start that hangs, and a stop".into());
                let restart = self.sabotage(restart, Sabotage::Hang)?;
                let stop = self.ask_and_wait(std::slice::from_ref(stop))?;
                if self.runs[VICTIM].ledger.asked[stop.start].answer != Some(Exit::Code(0)) {
                    return self.judge_answers().map(|()| false);
                }
                self.await_answers(restart..stop.end)?;
            }
        }
        Ok(true)
    }

    /// A refresh leaves a stopped service alone, and would also repeat a failed start.
    fn refresh(&mut self, restart: &Request) -> Result<()> {
        let (run, place) = (&self.runs[VICTIM], restart.services[0]);
        let (states, is_known) = (&run.ledger.states, run.ledger.open().is_empty());
        if !is_known || !states[place].runs() || states.contains(&State::Failed) {
            return self.ask_and_wait(std::slice::from_ref(restart)).map(drop);
        }
        self.covered.insert("request: a refresh".into());
        let source = run.checkout.join(source_of(run.plan.services[place].part));
        std::fs::write(source, run.ledger.asked.len().to_string())?;
        let index = self.ask_with(restart, vec!["exec".into()], &["--", NO_TEST])?;
        self.await_answers(index..index + 1)
    }

    /// Makes a restart that cannot succeed, and waits until it has failed or hangs.
    fn sabotage(&mut self, restart: &Request, sabotage: Sabotage) -> Result<usize> {
        let part = self.runs[VICTIM].plan.services[restart.services[0]].part;
        orders::sabotage(&self.stage.directory, part, sabotage)?;
        let index = self.ask(restart)?;
        self.runs[VICTIM].ledger.asked[index].sabotaged = true;
        self.wait_until("a sabotaged start", |trial| {
            let run = &trial.runs[VICTIM];
            let mut news = run.notes[run.ledger.asked[index].notes_before..].iter();
            let hangs = news.any(|note| note.part == part && note.event == Event::Hanging);
            Ok(hangs || trial.is_answered(index))
        })?;
        orders::withdraw_sabotage(&self.stage.directory, part)?;
        Ok(index)
    }

    /// Judges the open requests, and closes them unless a fault has left their effect in doubt.
    fn close_round(&mut self, began: Instant) -> Result<()> {
        if !self.harm.struck {
            self.await_orphaned_requests()?;
        }
        let ledger = &mut self.runs[VICTIM].ledger;
        // On a busy machine any start can be old enough to be interrupted, at a point unknown.
        let interrupted = ledger.open().len() > 1
            && began.elapsed() >= INTERRUPTIBLE
            && ledger.open().iter().any(|asked| {
                asked.request.verb.starts()
                    && !asked.sabotaged
                    && asked.answer != Some(Exit::Code(0))
            });
        ledger.in_doubt |= self.harm.struck || interrupted;
        self.harm.start_in_doubt |= interrupted;
        self.judge_answers()?;
        if !self.runs[VICTIM].ledger.in_doubt {
            self.judge_effects()?;
        }
        Ok(())
    }

    /// A killed requester's request may still be at work. A signal takes its turn behind it.
    fn await_orphaned_requests(&mut self) -> Result<()> {
        let mut open = self.runs[VICTIM].ledger.open().iter();
        let killed = open.find(|asked| asked.answer == Some(Exit::Signal(Signal::SIGKILL)));
        let Some(Request { services, beside, .. }) = killed.map(|asked| asked.request.clone())
        else {
            return Ok(());
        };
        for service in services {
            self.ask_and_wait(&[Request { verb: Verb::Signal, services: vec![service], beside }])?;
        }
        Ok(())
    }

    /// Gives the ids of starts that have ended to bystanders, for later stops to meet.
    fn recycle_ended_starts(&mut self, records: &[Record]) -> Result<()> {
        for note in self.runs[VICTIM].notes.clone() {
            if let Event::Born { anchor, .. } = note.event
                && let Some(record) = records.iter().find(|record| record.pgid.as_raw() == anchor)
                && !self.runs[VICTIM].ledger.in_doubt
                && self.rng.random_bool(0.3)
                && let id = if self.rng.random() { record.pgid } else { note.pid() }
                && self.place_bystander(id, Some((&record.entry, &record.token)))?
            {
                self.covered.insert("id recycled after a requested stop".into());
            }
        }
        Ok(())
    }

    /// Follows a death with the request that could hide it.
    pub fn cover_up(&mut self, request: &Request) -> Result<()> {
        self.covered.insert(format!("request after a death: {:?}", request.verb));
        self.runs[VICTIM].ledger.in_doubt = true;
        let index = self.ask_and_wait(std::slice::from_ref(request))?.start;
        self.judge_answers()?;
        // A forbidden line that is first read during the request may fail the request too.
        if request.beside && !self.harm.struck && !self.runs[VICTIM].ails {
            self.judge_revival(index)?;
        }
        Ok(())
    }

    /// Makes the requests that race with the run's end.
    pub fn ask_late(&mut self) -> Result<()> {
        let control = &self.plan.runs[VICTIM].control;
        // One of them might make up for the failed start, or might not.
        if control.late.is_empty() || self.runs[VICTIM].ledger.has_failed_start() {
            return Ok(());
        }
        for request in &control.late {
            if self.can_ask() {
                self.covered.insert("request: racing with the run's end".into());
                self.ask(request)?;
            }
        }
        let due = Instant::now() + control.head_start;
        self.wait_until("the requests' head start", |_| Ok(Instant::now() >= due))
    }

    /// Waits for the commands that the job ran itself, and judges every answer not yet judged.
    pub fn finish_requests(&mut self) -> Result<()> {
        self.wait_until("the last requests", |trial| {
            let mut open = trial.runs[VICTIM].ledger.open().iter();
            Ok(open.all(|asked| asked.child.is_none() || asked.answer.is_some()))
        })?;
        self.judge_answers()
    }

    pub fn can_ask(&self) -> bool {
        let run = &self.runs[VICTIM];
        !run.is_over() && run.living_server(run.plan.test).is_some()
    }

    fn ask_and_wait(&mut self, requests: &[Request]) -> Result<Range<usize>> {
        let first = self.runs[VICTIM].ledger.asked.len();
        for request in requests {
            self.ask(request)?;
        }
        let asked = first..first + requests.len();
        self.await_answers(asked.clone()).map(|()| asked)
    }

    fn await_answers(&mut self, asked: Range<usize>) -> Result<()> {
        self.wait_until("the answer to a request", |trial| {
            Ok(asked.clone().all(|index| trial.is_answered(index)))
        })
    }

    /// A test that has been stopped passes on no answer.
    fn is_answered(&self, index: usize) -> bool {
        let asked = &self.runs[VICTIM].ledger.asked[index];
        asked.answer.is_some() || (asked.child.is_none() && !self.can_ask())
    }

    /// Makes a request, and returns its place in the ledger.
    fn ask(&mut self, request: &Request) -> Result<usize> {
        self.ask_with(request, request.arguments(), &[])
    }

    fn ask_with(
        &mut self,
        request: &Request,
        arguments: Vec<String>,
        last: &[&str],
    ) -> Result<usize> {
        self.observe(Duration::ZERO)?;
        let run = &mut self.runs[VICTIM];
        let index = run.ledger.asked.len();
        self.stage.log(format!("request {index}: {arguments:?}"));
        let mut child = None;
        let origin = if request.beside {
            let id = run.detached_id.as_ref().context("no detached run to ask")?;
            let mut command = self.stage.product(&run.checkout, &[]);
            command.args(arguments).args(["--run", id]).args(last);
            child = Some(self.stage.start(command, VICTIM_TAG)?);
            "beside `up`"
        } else {
            let program = self.stage.programs.product.clone();
            orders::give(&self.stage.directory, &Order { request: index, program, arguments })?;
            if let Some(test) = run.living_server(run.plan.test) {
                self.stage.send(test.pid, actor::ASK);
            }
            if run.plan.mode == Mode::Detached { "from `exec`" } else { "from the test" }
        };
        self.covered.insert(format!("request: {:?}", request.verb));
        self.covered.insert(format!("requester: {origin}"));
        let (request, notes_before) = (request.clone(), run.notes.len());
        run.ledger.asked.push(Asked {
            request,
            child,
            notes_before,
            sabotaged: false,
            answer: None,
        });
        Ok(index)
    }
}
