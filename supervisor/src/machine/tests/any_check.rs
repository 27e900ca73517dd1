//! The final check of an `exec` or a client, while others signal it and control the service.

use proptest::prelude::*;

use super::attached::attached_view;
use super::script::*;
use crate::machine::attached::NEXT_LOOK;

/// What happens between the beginning of one stage of the check and its answer.
#[derive(Clone, Copy, Debug)]
enum Meanwhile {
    Nothing,
    Signal,
    Death,
    Restart,
    /// A request leaves the service in this state.
    Request(ServiceState),
}

fn any_meanwhile() -> impl Strategy<Value = Meanwhile> {
    use ServiceState::{Paused, Ready, Starting, Stopped, Stopping};
    prop_oneof![
        3 => Just(Meanwhile::Nothing),
        1 => prop::sample::select(vec![Meanwhile::Signal, Meanwhile::Death]),
        3 => Just(Meanwhile::Restart),
        5 => prop::sample::select(vec![Paused, Ready, Starting, Stopped, Stopping])
            .prop_map(Meanwhile::Request),
    ]
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    /// Each step has what happens, and whether a check that is under way has seen the service hang.
    #[test]
    fn it_passes_exactly_when_nothing_was_seen_and_what_should_serve_was_checked(
        is_client in any::<bool>(),
        steps in prop::collection::vec((any_meanwhile(), prop::bool::weighted(0.3)), 0..8),
    ) {
        let mut view = attached_view();
        let (rules, purpose) = match is_client {
            true => (stack(&[]).holding().with(|it| it.run.mode = Mode::Client), Purpose::Client),
            false => (stack(&[]), Purpose::Tests),
        };
        let mut script = Script::attached(rules, Some(Attached::new(&view, purpose)));
        let observation = |stage, view, serving| {
            let seen = Observation { stage, view, findings: vec![], serving, suspended: None, has_launcher_ended: false };
            Input::Observed(seen.into())
        };
        script.give(Input::Tick).give(observation(Stage::BeforeTest, view.clone(), vec![]));
        match is_client {
            true => script.give(Input::Release),
            false => script.give(TestInput::Exited(Exit::SUCCESS)),
        };
        let (mut must_fail, mut has_passed) = (false, false);
        let at_rest = [(Meanwhile::Restart, false)].into_iter().chain([(Meanwhile::Nothing, false); 3]);
        for (meanwhile, hangs) in steps.into_iter().chain(at_rest) {
            let Some(&Effect::Check(stage)) = script.effects.last() else { break };
            let service = &mut view.services[0];
            let before = (service.state, service.spawn);
            match meanwhile {
                Meanwhile::Nothing => {}
                Meanwhile::Signal => drop(script.give(signal(Signal::SIGTERM, false))),
                Meanwhile::Death => service.deaths += 1,
                Meanwhile::Restart => (service.state, service.spawn) = (ServiceState::Ready, Some(ids().spawn)),
                Meanwhile::Request(state) => service.state = state,
            }
            let is_tried = stage == Stage::Serving && before.0 == ServiceState::Ready;
            let hang = hangs.then(|| Failure::suspended("s0"));
            has_passed = is_tried && !hangs && before == (service.state, service.spawn);
            must_fail |= is_tried && hangs || matches!(meanwhile, Meanwhile::Signal | Meanwhile::Death);
            let result = match before == (service.state, service.spawn) {
                true => hang.map_or(Serving::Passed, Serving::Failed),
                false => Serving::Interrupted(hang),
            };
            script.give(observation(stage, view.clone(), Vec::from_iter(is_tried.then_some((0, result)))));
            if script.machine.deadline().is_some() {
                script.after(NEXT_LOOK).give(Input::Tick);
            }
        }
        let ending = script.give(test_gone()).machine.ending().expect("it never ended");
        prop_assert_eq!(ending != Ending::PASSED, must_fail);
        let is_idle = matches!(view.services[0].state, ServiceState::Paused | ServiceState::Stopped);
        prop_assert!(must_fail || has_passed || is_idle);
    }
}
