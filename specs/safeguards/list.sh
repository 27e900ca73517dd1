# shellcheck shell=bash
# The safeguards that scripts/safeguards removes, one at a time:
#
#   safeguard NAME SPEC COMPLAINT FILE OLD NEW [OLD NEW]...
#
# With each OLD in FILE replaced by its NEW, SPEC must fail, and the campaign must make COMPLAINT.

safeguard token-comparison \
  ownership::no_wrong_kill::same_entry_with_another_token_is_not_signalled 'wrong kill' \
  runstate/src/model/identity.rs \
  'pair[1] == owner.as_bytes()' 'pair[1].starts_with(OWNER_FLAG.as_bytes())'

safeguard entry-comparison \
  ownership::no_wrong_kill::same_token_with_another_checkouts_entry_is_not_signalled 'wrong kill' \
  runstate/src/model/identity.rs \
  'pair[0] == entry.0.as_bytes()' 'true'

safeguard whole-arguments \
  ownership::no_wrong_kill::prefix_suffix_or_substring_of_the_token_is_not_signalled 'wrong kill' \
  runstate/src/model/identity.rs \
  'pair[0] == entry.0.as_bytes()' 'pair[0].starts_with(entry.0.as_bytes())' \
  'pair[1] == owner.as_bytes()' 'pair[1].starts_with(owner.as_bytes())'

safeguard pin \
  ownership::no_wrong_kill::id_recycled_while_a_signal_is_on_its_way_is_not_signalled 'wrong kill' \
  runstate/src/sys/pin.rs \
  'self.send(signal as i32, 0)' \
  'nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.pid), signal)'

safeguard gate \
  ownership::identity::program_does_not_start_until_its_record_exists 'leak' \
  supervisor/src/runtime/anchors.rs \
  'channel.send(&Order::Start(Box::new(job)));' '' \
  'job.mark = record.mark();' '' \
  'let record_path = job.record.clone().into();' '' \
  'let pid = anchor.pid();' \
  'let (pid, record_path) = (anchor.pid(), job.record.clone().into());
   Channel::<Order, Message>::new(ours.try_clone()?).send(&Order::Start(Box::new(job)));'

safeguard subreaper \
  ending::teardown::detached_descendants_that_hold_stdout_are_stopped 'leak' \
  supervisor/src/anchor/entry.rs \
  'sys::adopt_orphans()?;' ''

safeguard repeated-kill \
  ending::teardown::sleepers_forked_all_through_teardown_are_all_killed 'leak' \
  runstate/src/tree/ladder.rs \
  'self.kills += 1;' 'self.kills += 1; if self.kills > 1 { return; }'

safeguard run-lock \
  ownership::no_wrong_kill::second_run_and_sweep_leave_a_live_run_untouched 'wrong status' \
  runstate/src/store/run_dir.rs \
  'lock.lock()?;' ''

safeguard listener-check \
  verdict::exit_status::bystander_that_takes_the_port_while_the_service_boots_is_no_pass 'false pass' \
  supervisor/src/probe/holder.rs \
  'if self.is_held_by_program(service, place) {' 'if true {'

safeguard acceptance-check \
  verdict::still_serving::listener_that_accepts_nothing_is_no_pass 'false pass' \
  supervisor/src/probe/final_check/acceptance.rs \
  'sys::is_accepted(stream)' 'sys::is_accepted(stream).map(|_| true)'

safeguard suspended-check \
  verdict::still_serving::suspended_program_or_daemon_without_a_port_is_no_pass 'false pass' \
  supervisor/src/probe/final_check/service.rs \
  '.any(|status| status.is_suspended())' '.any(|_| false)'

safeguard mark-entry \
  ownership::inherited_mark::mark_of_another_entry_is_not_signalled 'wrong kill' \
  runstate/src/model/mark.rs \
  'digest.write(entry.as_str().as_bytes());' ''

safeguard mark-token \
  ownership::inherited_mark::mark_of_another_token_is_not_signalled 'wrong kill' \
  runstate/src/model/mark.rs \
  'digest.write(token.as_str().as_bytes());' ''

safeguard mark-nonce \
  ownership::inherited_mark::mark_of_another_nonce_is_not_signalled 'wrong kill' \
  runstate/src/model/mark.rs \
  'SipHasher24::new_with_key(&nonce.0.to_be_bytes())' 'SipHasher24::new()'

safeguard mark-comparison \
  ownership::inherited_mark::limit_that_differs_by_one_is_not_signalled 'wrong kill' \
  runstate/src/model/mark.rs \
  'limit == self.0' 'limit.abs_diff(self.0) <= 1'

# The process campaign has no containers, so these have no COMPLAINT, and only their spec is run.
safeguard container-token \
  containers::ownership::other_token_is_no_proof '' \
  runstate/src/tree/resource_proof.rs \
  'labels[TOKEN_LABEL] == record.owner.ownership_token' 'labels[TOKEN_LABEL].is_string()'

safeguard container-entry \
  containers::ownership::other_entry_is_no_proof '' \
  runstate/src/tree/resource_proof.rs \
  'labels[ENTRY_LABEL] == record.owner.entry' 'labels[ENTRY_LABEL].is_string()'

safeguard container-id \
  containers::ownership::both_labels_under_another_id_are_no_proof '' \
  runstate/src/tree/resource_proof.rs \
  'id == recorded' '!recorded.is_empty()'

safeguard container-name \
  containers::ownership::both_labels_under_a_name_that_begins_their_id_are_no_proof '' \
  runstate/src/tree/resource_proof.rs \
  'name == record.name' '!name.is_empty()'
