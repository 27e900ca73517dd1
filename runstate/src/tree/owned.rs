//! The processes that a proof covers, followed as they fork and die.
//!
//! Ownership spreads in three ways only: from a parent to its child, to a member of a group or
//! session that an owned process shows to be the original one, and with the inherited mark.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::user_daemons::{Belonging, UserDaemons};
use crate::model::{AnchorProgress, DEFAULT_GRACE, Mark, Record, StopPolicy, UserDaemon};
use crate::sys::{self, Child, Pin, ProcessStatus, Segment, Survey};

/// Processes that are proven to belong together, and so may be stopped. Each is pinned, so an id
/// that is recycled later cannot redirect a signal.
#[derive(Debug)]
pub struct Owned {
    pub(crate) subreaper: Subreaper,
    /// In the order found, so parents mostly come before their children.
    pub(crate) members: Vec<PinnedProcess>,
    /// Seen in the group or session, or with the mark, at the last look, but not provably ours.
    pub(crate) suspects: Vec<i32>,
    /// Ours at the last look, but no pin could be had.
    pub(crate) unpinned: Vec<i32>,
    /// How its record says to stop it.
    pub(super) policy: StopPolicy,
    /// What its members had mapped before SIGKILL.
    pub(super) shared_memory: BTreeSet<Segment>,
    /// The recorded id, whose group and session are searched.
    id: Option<i32>,
    /// Reaped members whose groups may live on.
    reaped_leaders: Vec<Pin>,
    sparing: SpareRules,
    pub(crate) user_daemons: UserDaemons,
    search: Option<MarkSearch>,
    /// Whether its anchor was alive at the last look.
    was_anchored: bool,
}

/// How to find what has inherited a record's mark, once no anchor is above it.
#[derive(Clone, Copy, Debug)]
pub(super) struct MarkSearch {
    pub(super) mark: Mark,
    pub(super) progress: AnchorProgress,
    /// The proof for one process.
    pub(super) examine: fn(i32, Mark) -> io::Result<Option<PinnedProcess>>,
}

impl MarkSearch {
    /// Whether the process may have begun after the anchor's death.
    fn may_be_young(self, process: &ProcessStatus) -> bool {
        !self.progress.alive_at.is_some_and(|alive| alive.is_after_start_of(process))
    }
}

/// The subreaper above the members, to which their orphans go.
#[derive(Debug)]
pub(crate) enum Subreaper {
    None,
    /// A proven anchor. It is stopped last.
    Anchor(Pin),
    /// This process. The children in `others` are not part of the tree.
    Caller {
        pin: Pin,
        others: HashSet<i32>,
    },
}

#[derive(Debug)]
pub(crate) struct PinnedProcess {
    pub(crate) pin: Pin,
    pub(crate) status: ProcessStatus,
    pub(crate) is_dead: bool,
    pub(crate) is_spared: bool,
    pub(crate) belonging: Belonging,
    pub(crate) was_asked: bool,
    pub(crate) was_paused: bool,
}

/// Which descendants are left running.
#[derive(Debug)]
struct SpareRules {
    texts: Vec<String>,
    session: i32,
    program: Option<i32>,
}

impl PinnedProcess {
    pub(crate) fn new(pin: Pin, status: ProcessStatus) -> Self {
        Self {
            is_dead: pin.has_exited(),
            pin,
            status,
            is_spared: false,
            belonging: Belonging::Run,
            was_asked: false,
            was_paused: false,
        }
    }

    pub(crate) fn must_stop(&self) -> bool {
        !self.is_dead && !self.is_spared && self.belonging != Belonging::User
    }
}

impl Owned {
    fn new(subreaper: Subreaper, id: Option<i32>, spare: &[String], session: i32) -> Self {
        Self {
            subreaper,
            members: Vec::new(),
            suspects: Vec::new(),
            unpinned: Vec::new(),
            policy: StopPolicy::new(Signal::SIGINT, DEFAULT_GRACE),
            shared_memory: BTreeSet::new(),
            id,
            reaped_leaders: Vec::new(),
            sparing: SpareRules { texts: spare.to_vec(), session, program: None },
            user_daemons: UserDaemons::default(),
            search: None,
            was_anchored: false,
        }
    }

    fn of_record(record: &Record, subreaper: Subreaper, id: Option<i32>, session: i32) -> Self {
        let owned = Self::new(subreaper, id, &record.details.spare, session);
        Self {
            policy: record.stop_policy(),
            ..owned.leaving(record.details.user_daemons.clone(), None)
        }
    }

    pub(crate) fn anchor(record: &Record, anchor: PinnedProcess) -> Self {
        let (id, session) = (Some(record.pgid().get()), anchor.status.session);
        Self::of_record(record, Subreaper::Anchor(anchor.pin), id, session)
    }

    pub(crate) fn group(record: &Record, marked: PinnedProcess) -> Self {
        let (id, session) = (Some(record.pgid().get()), marked.status.session);
        let mut owned = Self::of_record(record, Subreaper::None, id, session);
        owned.sparing.program = Some(marked.pin.pid());
        owned.members.push(marked);
        owned
    }

    /// Nothing yet. An id that a stranger has now leads to nothing of ours.
    pub(super) fn unproven(record: &Record, is_id_recycled: bool) -> Self {
        let id = record.pgid().get();
        Self::of_record(record, Subreaper::None, (!is_id_recycled).then_some(id), id)
    }

    pub(super) fn with_search(self, search: Option<MarkSearch>) -> Self {
        Self { search, ..self.with_progress(search.map(|it| it.progress).unwrap_or_default()) }
    }

    /// Goes on from what its anchor has noted.
    #[doc(hidden)]
    #[must_use]
    pub fn with_progress(mut self, progress: AnchorProgress) -> Self {
        self.sparing.program = progress.program.or(self.sparing.program);
        self.user_daemons.are_alone = progress.has_only_user_daemons;
        self
    }

    pub(super) fn program(&self) -> Option<i32> {
        self.sparing.program
    }

    pub(super) fn mark(&self) -> Option<Mark> {
        self.search.map(|search| search.mark)
    }

    pub(super) fn has_only_suspects(&self) -> bool {
        matches!(self.subreaper, Subreaper::None)
            && self.members.is_empty()
            && self.unpinned.is_empty()
            && !self.suspects.is_empty()
    }

    /// Everything below the caller.
    ///
    /// # Safety
    ///
    /// The caller must be a subreaper that started all its children, or a stranger is signalled.
    #[doc(hidden)]
    #[allow(unsafe_code)]
    pub unsafe fn own_descendants(spare: &[String]) -> io::Result<Self> {
        Ok(Self::new(caller()?, None, spare, nix::unistd::getsid(None)?.as_raw()))
    }

    /// Names the program itself, which is never spared.
    #[doc(hidden)]
    pub fn set_program(&mut self, program: &Child) {
        self.sparing.program = Some(program.pid());
    }

    /// What a dead anchor left in its session. Its zombie keeps the session's id from being
    /// recycled. With `adopted`, the caller's orphans count too.
    ///
    /// # Safety
    ///
    /// With `adopted`, every orphan of the caller must come from one of its anchors, or a stranger
    /// is signalled.
    #[doc(hidden)]
    #[allow(unsafe_code)]
    pub unsafe fn remains_of(anchor: &Child, adopted: bool, spare: &[String]) -> io::Result<Self> {
        let subreaper = if adopted { caller()? } else { Subreaper::None };
        let mut owned = Self::new(subreaper, Some(anchor.pid()), spare, anchor.pid());
        if let (Some(pin), Some(status)) =
            (Pin::open(anchor.pid())?, ProcessStatus::of(anchor.pid()))
            && anchor.is_unreaped()
        {
            // Its descriptors close a moment before its children move to their new parent.
            sys::readable_among(
                &[Some(pin.as_fd())],
                Some(Instant::now() + Duration::from_secs(1)),
            );
            owned.members.push(PinnedProcess::new(pin, status));
        }
        Ok(owned)
    }

    /// Leaves these daemons running, but for those that have the mark `except`.
    #[doc(hidden)]
    #[must_use]
    pub fn leaving(mut self, known: Vec<UserDaemon>, except: Option<Mark>) -> Self {
        (self.user_daemons.known, self.user_daemons.except) = (known, except);
        self
    }

    /// Looks whether per-user daemons are all that is left. From then on, an orphan can only come
    /// from them, so it is left too.
    #[doc(hidden)]
    pub fn has_only_user_daemons(&mut self) -> bool {
        let saw_everything = self.refresh();
        let is_users = |it: &PinnedProcess| it.is_dead || it.belonging == Belonging::User;
        self.user_daemons.are_alone |=
            saw_everything && self.of_user().next().is_some() && self.members.iter().all(is_users);
        self.user_daemons.are_alone
    }

    /// The per-user daemons, and what runs below them.
    pub(super) fn of_user(&self) -> impl Iterator<Item = i32> {
        let is_left = |it: &&PinnedProcess| it.belonging == Belonging::User && !it.is_dead;
        self.members.iter().filter(is_left).map(|it| it.pin.pid())
    }

    /// What is alive and not spared, parents first.
    pub(crate) fn targets(&self) -> impl DoubleEndedIterator<Item = &PinnedProcess> {
        self.members.iter().filter(|member| member.must_stop())
    }

    pub(crate) fn holds(&self, pid: i32) -> bool {
        matches!(&self.subreaper, Subreaper::Anchor(pin) if pin.pid() == pid)
            || self.members.iter().any(|member| member.pin.pid() == pid)
    }

    /// Looks again. False if something came and went unseen, and so may have left a child.
    pub(crate) fn refresh(&mut self) -> bool {
        self.refresh_with(&mut Survey::default())
    }

    /// The same with a survey that others share. It must be younger than the last look.
    pub(crate) fn refresh_with(&mut self, survey: &mut Survey) -> bool {
        // What has died since the survey may have left a child that is not in it.
        let is_stale = survey.has_begun() && (self.targets().next().is_some() || self.was_anchored);
        self.update_members();
        self.suspects.clear();
        self.unpinned.clear();
        let known = self.members.len();
        let mut seen: HashSet<i32> = self.members.iter().map(|member| member.pin.pid()).collect();
        match &self.subreaper {
            Subreaper::None => {}
            Subreaper::Anchor(pin) => seen.extend([pin.pid()]),
            Subreaper::Caller { others, .. } => seen.extend(others),
        }
        let already_seen = seen.len();
        self.add_children_of_subreaper(&mut seen);
        let walked = self.add_descendants(0, &mut seen);
        // While an anchor lives, everything that it started is below it.
        self.was_anchored = matches!(&self.subreaper, Subreaper::Anchor(pin) if !pin.has_exited());
        let mut is_complete = true;
        if !self.was_anchored {
            is_complete = self.add_marked(&mut seen, survey) && !is_stale;
            self.add_group_members(&mut seen, survey);
        }
        self.add_descendants(walked, &mut seen);
        self.decide_spared();
        let session = self.sparing.session;
        let detached =
            self.members.iter_mut().filter(|it| !it.is_dead && it.status.session != session);
        self.user_daemons.decide(detached.map(|it| (&it.status, &mut it.belonging)).collect());
        let living_newcomers = self.members[known..].iter().filter(|m| !m.is_dead).count();
        is_complete && seen.len() - already_seen == living_newcomers + self.suspects.len()
    }

    fn update_members(&mut self) {
        for mut member in std::mem::take(&mut self.members) {
            let status = ProcessStatus::of(member.pin.pid());
            member.is_dead = member.pin.has_exited();
            if !member.is_dead || member.pin.holds_id() {
                member.status = status.unwrap_or(member.status);
                self.members.push(member);
            } else if self.id.is_some() {
                self.reaped_leaders.push(member.pin);
            }
        }
        self.reaped_leaders.retain(Pin::founded_a_living_group);
    }

    fn add_children_of_subreaper(&mut self, seen: &mut HashSet<i32>) {
        if let Subreaper::Anchor(pin) | Subreaper::Caller { pin, .. } = &self.subreaper {
            self.members.extend(new_children(pin, seen, &mut self.unpinned));
        }
    }

    /// Walks down from `members[from..]`, and returns how many members there are then.
    fn add_descendants(&mut self, mut from: usize, seen: &mut HashSet<i32>) -> usize {
        while let Some(parent) = self.members.get(from) {
            if !parent.is_dead && !parent.is_spared {
                let children = new_children(&parent.pin, seen, &mut self.unpinned);
                self.members.extend(children);
            }
            from += 1;
        }
        from
    }

    /// False if `/proc` could not be read.
    fn add_marked(&mut self, seen: &mut HashSet<i32>, survey: &mut Survey) -> bool {
        let Some(MarkSearch { mark, examine, .. }) = self.search else { return true };
        let Ok(mut pids) = survey.with_lock_limit(|limit| mark.matches(limit)) else {
            return false;
        };
        pids.retain(|pid| !seen.contains(pid));
        // Parents first, so that what is spared passes that on.
        pids.sort_by_cached_key(|&pid| sys::ancestors(pid).len());
        for pid in pids.into_iter().filter(|&pid| seen.insert(pid)) {
            match examine(pid, mark) {
                Ok(Some(process)) => self.admit(process),
                Ok(None) => {}
                Err(_) => self.unpinned.push(pid),
            }
        }
        true
    }

    /// What a spared daemon starts has the mark too, and is in its group. So with `spare`, only
    /// a member's child counts, and what the anchor would have stopped had it lived.
    fn admit(&mut self, process: PinnedProcess) {
        let is_parent = |member: &PinnedProcess| {
            member.pin.pid() == process.status.parent && !member.pin.has_exited()
        };
        match self.sparing.texts.is_empty()
            || !self.search.is_some_and(|search| search.may_be_young(&process.status))
            || self.members.iter().any(is_parent)
        {
            true => self.members.push(process),
            false => self.suspects.push(process.pin.pid()),
        }
    }

    fn add_group_members(&mut self, seen: &mut HashSet<i32>, survey: &mut Survey) {
        let Some(recorded) = self.id else { return };
        let founded = self.pins().map(Pin::pid);
        let ids: Vec<i32> = [recorded].into_iter().chain(founded).collect();
        for pid in ids.into_iter().flat_map(|id| survey.members_of(id)) {
            if !seen.insert(pid) {
                continue;
            }
            let Ok(Some(pin)) = Pin::open(pid) else { continue };
            let Some(status) = ProcessStatus::of(pid) else { continue };
            if self.vouches_for(&status, recorded) && pin.holds_id() {
                self.admit(PinnedProcess::new(pin, status));
            } else if !pin.has_exited() && [status.group, status.session].contains(&recorded) {
                self.suspects.push(pid);
            } else {
                // A stranger is there at every look, and must not count as news.
                seen.remove(&pid);
            }
        }
    }

    fn pins(&self) -> impl Iterator<Item = &Pin> {
        let anchor = match &self.subreaper {
            Subreaper::Anchor(pin) => Some(pin),
            Subreaper::None | Subreaper::Caller { .. } => None,
        };
        self.members.iter().map(|member| &member.pin).chain(&self.reaped_leaders).chain(anchor)
    }

    /// An id is recycled only once its group and session are empty. So if something of ours is in
    /// there after the candidate was seen there, the candidate is in the original.
    fn vouches_for(&self, candidate: &ProcessStatus, recorded: i32) -> bool {
        let shares_recorded_id = |pin: &Pin| {
            ProcessStatus::of(pin.pid()).is_some_and(|ours| {
                (ours.group == recorded && candidate.group == recorded)
                    || (ours.session == recorded && candidate.session == recorded)
            }) && pin.holds_id()
        };
        let founded_its_group =
            |pin: &Pin| pin.pid() == candidate.group && pin.founded_a_living_group();
        self.pins().any(|pin| founded_its_group(pin) || shares_recorded_id(pin))
    }

    fn decide_spared(&mut self) {
        if self.sparing.texts.is_empty() {
            return;
        }
        let mut living: Vec<_> = self.members.iter_mut().filter(|member| !member.is_dead).collect();
        // Parents first. A group is found in the order of its ids, which wrap around.
        let parents: HashMap<_, _> =
            living.iter().map(|m| (m.pin.pid(), m.status.parent)).collect();
        let line = |pid| std::iter::successors(Some(pid), |pid| parents.get(pid).copied());
        living.sort_by_cached_key(|member| line(member.pin.pid()).take(parents.len() + 1).count());
        let mut spared: HashMap<i32, bool> = parents.keys().map(|&pid| (pid, false)).collect();
        for member in living {
            let parent = spared.get(&member.status.parent).copied();
            // What came in only as a spared parent's child is no more ours once that has ended.
            let stays_spared = member.is_spared
                && self.search.is_some_and(|search| search.may_be_young(&member.status));
            member.is_spared = parent == Some(true)
                || stays_spared
                || self
                    .sparing
                    .covers(&member.status, parent.is_none())
                    .unwrap_or(member.is_spared);
            spared.insert(member.pin.pid(), member.is_spared);
        }
    }
}

impl SpareRules {
    /// `None` if its command line cannot be read, as when the pins have taken every descriptor.
    fn covers(&self, process: &ProcessStatus, is_orphan: bool) -> Option<bool> {
        // Where the program is not known, any group leader might be it.
        let is_program = self.program.unwrap_or(process.group) == process.pid;
        if process.session == self.session && (is_program || !is_orphan) {
            return Some(false);
        }
        let command = sys::argv(process.pid).ok()?.join(&b' ');
        let command = String::from_utf8_lossy(&command);
        Some(self.texts.iter().any(|text| command.contains(text.as_str())))
    }
}

fn caller() -> io::Result<Subreaper> {
    let pin = Pin::open(Pid::this().as_raw())?.ok_or(io::ErrorKind::NotFound)?;
    Ok(Subreaper::Caller { pin, others: HashSet::new() })
}

fn new_children(
    parent: &Pin,
    seen: &mut HashSet<i32>,
    unpinned: &mut Vec<i32>,
) -> Vec<PinnedProcess> {
    let listed = sys::children(parent.pid());
    if parent.has_exited() {
        return Vec::new();
    }
    let confirm = |pid| {
        let pin = Pin::open(pid).inspect_err(|_| unpinned.push(pid)).ok()??;
        let status = ProcessStatus::of(pid).or_else(|| {
            sys::children(parent.pid())
                .contains(&pid)
                .then(|| ProcessStatus::hidden(pid, parent.pid()))
        })?;
        // Both still hold their ids, so the status was this child's and names this parent.
        (status.parent == parent.pid() && pin.holds_id() && !parent.has_exited())
            .then(|| PinnedProcess::new(pin, status))
    };
    listed.into_iter().filter(|&pid| seen.insert(pid)).filter_map(confirm).collect()
}
