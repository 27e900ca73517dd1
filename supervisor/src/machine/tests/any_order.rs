//! The machine against a world that answers in any order, asks for anything at any moment, and
//! misbehaves.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use neo_harness_runstate::internal::model::{RunId, ServiceView};
use neo_harness_runstate::internal::store::JournalEntry;
use proptest::prelude::*;
use proptest::sample::Index;

use super::script::*;
use crate::machine::DataOutcome;
use crate::model::DataTask;
use crate::report::Summary;

#[derive(Default)]
struct Tree {
    /// What its anchor has yet to say. One anchor's words arrive in order.
    unsaid: VecDeque<Input>,
    has_exited: bool,
    is_asked: bool,
}

struct World {
    script: Script,
    rules: Rules,
    facts: Facts,
}

#[derive(Default)]
struct Facts {
    /// By service. The test comes after the last.
    trees: BTreeMap<usize, Tree>,
    /// Answers of the runtime's own, which may arrive in any order, however late.
    owed: Vec<Input>,
    /// Every input about a service so far.
    history: Vec<(StartId, ServiceInput)>,
    spawned: HashSet<Who>,
    ever_ready: HashSet<usize>,
    /// Ready, and not asked to stop since.
    serving: HashSet<usize>,
    requests: HashMap<u64, (Action, Vec<usize>)>,
    request_count: u64,
    /// Services whose last start or stop by request was a start that failed.
    unmet: HashSet<usize>,
    is_ending: bool,
    passed_tests: usize,
    has_cause_to_fail: bool,
    failures: Vec<Failure>,
    cancellation: Option<Cancellation>,
    /// Whether the second stage of the final check was answered before the teardown.
    is_checked: bool,
    /// What is being done with the one service's data.
    copying: Option<DataTask>,
    /// The steps that have yet to succeed on that data. `None` until it has been cleared.
    unfilled: Option<HashSet<usize>>,
}

impl World {
    fn new(rules: Rules) -> Self {
        let mut world = Self { script: Script::new(rules.clone()), rules, facts: Facts::default() };
        world.script.all_serve = false;
        world.give(Input::Tick);
        world
    }

    fn key(&self, who: Who) -> usize {
        match who {
            Who::Service(start) => start.service,
            Who::Test => self.rules.services.len(),
        }
    }

    fn give(&mut self, input: Input) {
        let is_late = matches!(&input, Input::Service(start, _) if *start != self.script.machine.latest_start(start.service));
        if !is_late {
            self.take_note(&input);
        }
        let effects = std::mem::take(&mut self.script.give(input).effects);
        assert!(!is_late || effects.is_empty(), "an earlier start had its say: {effects:?}");
        effects.into_iter().for_each(|effect| self.perform(effect));
        if self.script.machine.ending().is_some() {
            assert!(self.facts.trees.is_empty(), "it ended before its children");
            assert!(self.facts.requests.is_empty(), "it left a request unanswered");
        }
    }

    fn take_note(&mut self, input: &Input) {
        let (test, facts) = (self.key(Who::Test), &mut self.facts);
        match input {
            Input::Service(start, input) => {
                facts.history.push((*start, input.clone()));
                let rules = &self.rules.services[start.service];
                match input {
                    ServiceInput::Ended(End::Gone(_)) => drop(facts.trees.remove(&start.service)),
                    ServiceInput::Ended(End::Program(exit)) if rules.role != Role::Oneshot => {
                        let is_allowed = *exit == Exit::SUCCESS
                            && (rules.may_exit || rules.role == Role::Daemon);
                        let was_serving = !is_allowed && facts.serving.remove(&start.service);
                        facts.has_cause_to_fail |= was_serving && !facts.is_ending;
                    }
                    ServiceInput::StopBegan => drop(facts.serving.remove(&start.service)),
                    _ => {}
                }
            }
            Input::Data(_, outcome) => {
                let is_step =
                    |it: &usize| self.rules.services[*it].data_of.is_some_and(|owner| owner != *it);
                let steps = (0..test).filter(is_step);
                match (facts.copying.take().unwrap(), outcome) {
                    (DataTask::Save, _) => {}
                    (_, DataOutcome::Copied) => {
                        facts.unfilled = Some(HashSet::new());
                        facts.ever_ready.extend(steps.clone());
                        facts.serving.extend(steps.clone());
                        facts.unmet.retain(|it| !is_step(it));
                    }
                    (DataTask::Fetch { .. }, _) => facts.unfilled = Some(steps.collect()),
                    (DataTask::Restore, _) => facts.unfilled = None,
                }
            }
            Input::Test(TestInput::Gone(_)) => drop(facts.trees.remove(&test)),
            Input::Test(TestInput::Exited(exit)) => {
                facts.passed_tests += usize::from(*exit == Exit::SUCCESS)
            }
            Input::Served(results) if !facts.is_ending => {
                facts.is_checked = true;
                facts.has_cause_to_fail |= !results.is_empty();
            }
            Input::Failed(_) | Input::Signal { .. } => facts.has_cause_to_fail = true,
            _ => {}
        }
    }

    fn perform(&mut self, effect: Effect) {
        let progress = |start, progress| Input::Service(start, ServiceInput::Progress(progress));
        let facts = &mut self.facts;
        match effect {
            Effect::Prepare(start) => facts.owed.push(progress(
                start,
                Progress::Prepared { ports: Default::default(), log_start: 0 },
            )),
            Effect::CheckPorts { start, .. } => {
                facts.owed.push(progress(start, Progress::PortsFree))
            }
            Effect::Probe(start, _) => {
                facts.owed.push(progress(start, Progress::ProbesPassed(Vec::new())))
            }
            Effect::FindOccupants(start) => {
                facts.owed.push(progress(start, Progress::Occupied(Vec::new())))
            }
            Effect::FindListeners(start) => {
                facts.owed.push(progress(start, Progress::ListensOn(Vec::new())))
            }
            Effect::Check(Stage::Serving) => facts.owed.push(served()),
            Effect::Check(_) => facts.owed.push(examined()),
            Effect::CopyData(owner, task) => {
                assert!(!facts.trees.contains_key(&owner), "its data was touched while it ran");
                assert!(facts.copying.replace(task).is_none(), "two copies at once");
                assert!(
                    task != DataTask::Save || facts.unfilled == Some(HashSet::new()),
                    "half was saved"
                );
                let outcomes = [DataOutcome::NoCopy, DataOutcome::Copied, DataOutcome::Copied];
                let pick = (facts.history.len() + facts.request_count as usize) % 3;
                facts.owed.push(Input::Data(owner, outcomes[pick].clone()));
            }
            Effect::Spawn(who) => self.spawn(who),
            Effect::Stop(who, mode) => self.stop(who, mode),
            Effect::Intervene(start, _) => {
                let tree = facts.trees.get_mut(&start.service).expect("there is no tree to signal");
                tree.unsaid.push_back(Input::Service(start, ServiceInput::Intervened(Ok(()))));
            }
            Effect::Answer(RequestId(id), answer) => self.answer(id, &answer),
            Effect::Note(JournalEntry::Stopping {}) => facts.is_ending = true,
            Effect::Emit(Event::Cancelled(cause)) => facts.cancellation = Some(cause),
            Effect::Emit(Event::Failure(failure)) => facts.failures.push(failure),
            Effect::Emit(Event::ServiceReady { service, .. }) => {
                facts.unfilled.iter_mut().for_each(|steps| steps.retain(|&it| it != service));
                facts.ever_ready.insert(service);
                facts.serving.insert(service);
                facts.unmet.remove(&service);
            }
            _ => {}
        }
    }

    fn needs(&self, key: usize) -> Vec<usize> {
        let services = &self.rules.services;
        match services.get(key) {
            Some(service) => service.after.clone(),
            None => (0..key).filter(|&service| services[service].autostart).collect(),
        }
    }

    fn spawn(&mut self, who: Who) {
        let key = self.key(who);
        assert!(who == Who::Test || self.facts.spawned.insert(who), "{who:?} was spawned twice");
        assert!(!self.facts.is_ending, "{who:?} was spawned during the teardown");
        assert!(self.needs(key).iter().all(|needed| self.facts.ever_ready.contains(needed)));
        if let Some(owner) = self.rules.services.get(key).and_then(|it| it.data_of) {
            let unfilled = self.facts.unfilled.as_ref().expect("it met data that is half there");
            assert!(self.facts.copying.is_none(), "{who:?} was spawned during a copy");
            assert!(key == owner || unfilled.contains(&key), "{who:?} ran on used data");
        }
        let spawned = match who {
            Who::Service(start) => Input::Service(start, ServiceInput::Spawned(ids())),
            Who::Test => Input::Test(TestInput::Spawned(ids())),
        };
        let earlier =
            self.facts.trees.insert(key, Tree { unsaid: [spawned].into(), ..Tree::default() });
        assert!(earlier.is_none(), "{who:?} was spawned beside an earlier start");
    }

    fn stop(&mut self, who: Who, mode: StopMode) {
        let key = self.key(who);
        let has_user = self.facts.trees.keys().any(|&user| self.needs(user).contains(&key));
        assert!(!self.facts.is_ending || !has_user, "{who:?} was torn down under its user");
        let tree = self.facts.trees.get_mut(&key).expect("there is no tree to stop");
        if std::mem::replace(&mut tree.is_asked, true) {
            return;
        }
        let Who::Service(start) = who else {
            return tree.unsaid.push_back(Input::Test(test_gone()));
        };
        match mode {
            StopMode::Requested | StopMode::Kill => {
                tree.unsaid.push_back(Input::Service(start, ServiceInput::StopBegan))
            }
            StopMode::Plain | StopMode::AlreadySignalled => drop(self.facts.serving.remove(&key)),
        }
        let exited = (!tree.has_exited).then_some(End::Program(Exit::Signal(2)));
        let ends = exited.into_iter().chain([End::Gone(StopOutcome::default())]);
        tree.unsaid.extend(ends.map(|end| Input::Service(start, ServiceInput::Ended(end))));
    }

    /// Of several services, the first may have moved on by the time that the last is done.
    fn answer(&mut self, id: u64, answer: &Answer) {
        let facts = &mut self.facts;
        let (action, named) = facts.requests.remove(&id).expect("a request was answered twice");
        let is_start_failure = |problem: &Problem| {
            problem.failure.service == Some(format!("s{}", named[0]))
                && problem.failure.kind != Kind::Crashed
        };
        match (action, &named[..], answer.problems.is_empty()) {
            (Action::Stop { .. }, [service], true) => assert!(!facts.trees.contains_key(service)),
            // A request about one member of some data is about all of them.
            (Action::Start | Action::Restart { .. }, [service], true)
                if self.rules.services[*service].data_of.is_some() =>
            {
                assert!(facts.ever_ready.contains(service))
            }
            (Action::Start | Action::Restart { .. }, [service], true) => {
                assert!(facts.serving.contains(service))
            }
            (Action::Start | Action::Restart { .. }, &[service], false) => {
                facts.unmet.extend(answer.problems.iter().any(is_start_failure).then_some(service))
            }
            _ => {}
        }
        if matches!(action, Action::Stop { .. }) {
            facts.unmet.retain(|service| !named.contains(service));
        }
    }

    fn ask(&mut self, pick: Index, other: Index) {
        let actions = [
            START,
            START,
            STOP,
            KILL,
            RESTART,
            Action::Restart { kill: true },
            Action::Reset { keeps_dependents: false },
            PAUSE,
            RESUME,
            RELOAD,
        ];
        let count = self.rules.services.len();
        let mut named = vec![pick.index(count)];
        named.extend(
            Some(pick.index(97) % (3 * count))
                .filter(|&second| second < count && second != named[0]),
        );
        self.facts.request_count += 1;
        self.facts.requests.insert(self.facts.request_count, (*other.get(&actions), named.clone()));
        self.give(request(self.facts.request_count, *other.get(&actions), &named));
    }

    /// Lets a program end by itself. Its anchor tells of that later.
    fn exit(&mut self, key: usize, exit: Exit) {
        let Some(tree) = self.facts.trees.get_mut(&key) else { return };
        if tree.is_asked || std::mem::replace(&mut tree.has_exited, true) {
            return;
        }
        let Some(service) = self.rules.services.get(key) else {
            tree.is_asked = true;
            return tree.unsaid.extend([TestInput::Exited(exit), test_gone()].map(Input::Test));
        };
        tree.is_asked = service.role == Role::Oneshot;
        let gone = tree.is_asked.then(|| End::Gone(StopOutcome::default()));
        let (start, ends) =
            (self.script.machine.latest_start(key), [End::Program(exit)].into_iter().chain(gone));
        tree.unsaid.extend(ends.map(|end| Input::Service(start, ServiceInput::Ended(end))));
    }

    /// Gives one of the answers that are owed, or lets a one-shot finish. False if there is none.
    fn go_on(&mut self, pick: Option<Index>) -> bool {
        for key in 0..self.rules.services.len() {
            if self.rules.services[key].role == Role::Oneshot
                && pick.is_none_or(|pick| pick.index(2) == 0)
            {
                self.exit(key, Exit::SUCCESS);
            }
        }
        let Facts { trees, owed, .. } = &mut self.facts;
        let mut speakers: Vec<_> =
            trees.values_mut().filter(|tree| !tree.unsaid.is_empty()).collect();
        let count = speakers.len() + owed.len();
        if count == 0 {
            return false;
        }
        let chosen = pick.map_or(0, |pick| pick.index(1009) % count);
        let input = match speakers.get_mut(chosen) {
            Some(tree) => tree.unsaid.pop_front().unwrap(),
            None => owed.swap_remove(chosen - speakers.len()),
        };
        self.give(input);
        true
    }

    fn tick(&mut self, time: Duration) {
        self.script.after(time);
        self.give(Input::Tick);
        let is_in_future = |deadline| deadline > self.script.now;
        assert!(self.script.machine.deadline().is_none_or(is_in_future), "it would spin");
    }

    fn behave(&mut self, action: u8, pick: Index, other: Index) {
        match action % 20 {
            0..3 => self.ask(pick, other),
            3 if !self.facts.history.is_empty() => {
                let (start, input) = pick.get(&self.facts.history).clone();
                if start != self.script.machine.latest_start(start.service) {
                    self.give(Input::Service(start, input));
                }
            }
            4 => self.tick(Duration::from_millis(600)),
            _ => drop(self.go_on(Some(pick))),
        }
    }

    fn misbehave(&mut self, action: u8, pick: Index, other: Index) {
        let exit = *other.get(&[Exit::SUCCESS, Exit::SUCCESS, Exit::Code(1), SEGV]);
        let check = self.facts.owed.iter().position(|it| matches!(it, Input::Served(_)));
        let steady = |it: &ServiceView| {
            it.state == ServiceState::Ready && it.role != Role::Oneshot && !it.may_exit
        };
        let serving = self.script.machine.views().position(steady);
        // The final check is short, so much of what can happen is aimed at it.
        match if check.is_some() { action % 24 } else { action } {
            0 => self
                .give(signal(*other.get(&[Signal::SIGINT, Signal::SIGTERM]), pick.index(2) == 0)),
            1 => self.give(Input::Failed(Failure::setup("no room"))),
            2 | 15..17 => self.give(pick.get(&[Input::Release, Input::Down]).clone()),
            17..20 => {
                let Some((check, service)) = check.zip(serving) else { return };
                let hangs = Serving::Failed(Failure::suspended(&format!("s{service}")));
                self.facts.owed[check] = Input::Served(vec![(service, hangs)]);
            }
            3..5 => self.tick(TIMEOUT / 2),
            5..15 => self.exit(pick.index(self.rules.services.len() + 1), exit),
            _ => self.behave(action, pick, other),
        }
    }

    fn finish(&mut self) -> Ending {
        while self.go_on(None) {}
        for _ in 0..self.rules.run.tests.len() {
            self.exit(self.key(Who::Test), Exit::SUCCESS);
            while self.go_on(None) {}
        }
        self.give(Input::Release);
        while self.go_on(None) {}
        self.script.machine.ending().expect("it never ended")
    }
}

fn any_rules() -> impl Strategy<Value = Rules> {
    let role = prop::sample::select(vec![Role::Server, Role::Server, Role::Daemon, Role::Oneshot]);
    let services = prop::collection::vec((role, any::<u8>(), 0..4), 1..5);
    (services, any::<[bool; 2]>(), 0..6).prop_map(|(services, [strict, has_data], kind)| {
        let mut rules =
            stack(&services.iter().map(|service| (service.0, &[][..])).collect::<Vec<_>>());
        for (index, (service, (_, needs, flag))) in
            rules.services.iter_mut().zip(services).enumerate()
        {
            service.after = (0..index).filter(|bit| needs >> bit & 1 == 1).collect();
            (service.autostart, service.may_exit) = (flag != 0, flag == 1);
        }
        // With the one-shots next to it, between which no other service can be.
        let is_step = |it: &usize| rules.services[*it].role == Role::Oneshot;
        if let Some(owner) = (0..rules.services.len()).find(|it| has_data && !is_step(it)) {
            let end = (owner + 1..rules.services.len()).take_while(is_step).last().unwrap_or(owner);
            rules.services[..=end].iter_mut().for_each(|it| it.data_of = Some(owner));
        }
        rules.run.strict = strict;
        match kind {
            0 => rules,
            1 => rules.holding(),
            2 => rules.detached(),
            5 => rules.holding().with(|rules| rules.run.mode = Mode::Client),
            3 => rules.and_suite("second"),
            _ => rules.with(|rules| rules.run.holds_on_failure = true),
        }
    })
}

fn any_steps() -> impl Strategy<Value = Vec<(u8, Index, Index)>> {
    prop::collection::vec(any::<(u8, Index, Index)>(), 0..150)
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn any_order_of_inputs_leaves_no_child_no_open_request_and_no_false_pass(
        rules in any_rules(),
        steps in any_steps(),
    ) {
        let mut world = World::new(rules);
        for (action, pick, other) in steps {
            if world.script.machine.ending().is_none() {
                world.misbehave(action, pick, other);
            }
        }
        let ending = world.finish();
        // `down` reads this. It agrees with the report, unless `down` itself cut the run short.
        let mut summary = Summary::unstarted(RunId::mint());
        (summary.ending, summary.cancellation) = (ending, world.facts.cancellation);
        summary.failures.clone_from(&world.facts.failures);
        let is_ok = summary.conclusion().exit_code() == 0;
        match ending.outcome {
            Outcome::Passed => prop_assert!(is_ok),
            Outcome::Error if ending == Ending::ERROR => prop_assert!(!is_ok),
            Outcome::Cancelled if summary.cancellation != Some(Cancellation::Request) => {
                prop_assert!(!is_ok)
            }
            _ => {}
        }
        if ending.exit_code == 0 {
            prop_assert!(world.facts.is_checked);
            prop_assert!(!world.facts.has_cause_to_fail);
            prop_assert!(world.facts.unmet.is_empty());
            prop_assert_eq!(world.facts.passed_tests, world.rules.run.tests.len());
        }
    }

    #[test]
    fn requests_fail_a_healthy_run_only_by_stopping_what_a_start_needs(
        mut rules in any_rules(),
        steps in any_steps(),
    ) {
        rules.run.tests.iter_mut().for_each(|test| test.timeout = None);
        rules.services.iter_mut().for_each(|service| service.ready_timeout = None);
        let mut world = World::new(rules);
        for (action, pick, other) in steps {
            world.behave(action, pick, other);
        }
        let exit_code = world.finish().exit_code;
        prop_assert_eq!(exit_code == 0, world.facts.failures.is_empty());
        for failure in world.facts.failures {
            prop_assert!(failure.headline.ends_with("which is not running"), "{failure}");
        }
    }
}
