//! What reaches the anchor of a container from outside the engine: orders, signals and output.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use neo_harness_runstate::internal::sys::{readable_among, readable_among_or_room_in};
use nix::sys::signal::Signal;

use crate::anchor::launcher::Launcher;
use crate::anchor::protocol::{Message, Order};
use crate::anchor::streams::Streams;
use crate::model::StopMode;
use crate::sys::SignalQueue;

/// What is wanted of the container, from the mildest on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wish {
    Run,
    Stop,
    SkipGrace,
    /// By request, so that it does not count as forced.
    Kill,
}

pub struct Events<'a> {
    pub launcher: &'a mut Launcher,
    pub streams: Streams,
    pub orders: VecDeque<Order>,
    pub wish: Wish,
    signals: &'a SignalQueue,
    outlives_launcher: bool,
}

impl<'a> Events<'a> {
    pub fn new(
        launcher: &'a mut Launcher,
        signals: &'a SignalQueue,
        streams: Streams,
        orders: Vec<Order>,
        outlives_launcher: bool,
    ) -> Self {
        Self {
            launcher,
            streams,
            orders: orders.into(),
            wish: Wish::Run,
            signals,
            outlives_launcher,
        }
    }

    /// Sleeps until something happens, and says which of the caller's sources are readable.
    pub fn wait(
        &mut self,
        sources: &[Option<BorrowedFd<'_>>],
        deadline: Option<Instant>,
    ) -> Vec<bool> {
        let backlog = (!self.launcher.flush()).then(|| self.launcher.channel.as_fd());
        let exit = self.launcher.exit.as_ref().map(AsFd::as_fd);
        let orders = exit.and(Some(self.launcher.channel.as_fd()));
        let own = [self.streams.sources()[0], Some(self.signals.as_fd()), orders, exit];
        let deadline = if self.orders.is_empty() { deadline } else { Some(Instant::now()) };
        let mut ready = readable_among_or_room_in(&[&own, sources].concat(), backlog, deadline);
        if ready[0] {
            self.streams.pump(self.launcher);
        }
        while let Some(signal) = self.signals.next() {
            if signal != Signal::SIGCHLD && self.wish == Wish::Run {
                self.launcher.tell(&Message::Interrupted(signal as i32));
                self.wish = Wish::Stop;
            }
        }
        if ready[2] || ready[3] {
            self.orders.extend(self.launcher.channel.receive());
        }
        if ready[3] || self.launcher.channel.is_closed() {
            self.launcher.exit = None;
        }
        if self.launcher.exit.is_none() && !self.outlives_launcher {
            self.wish = self.wish.max(Wish::Stop);
        }
        ready.split_off(4)
    }

    /// Follows an order as far as that needs no container.
    pub fn follow(&mut self, order: &Order) {
        match order {
            Order::Stop(mode) => {
                if self.wish == Wish::Run && matches!(mode, StopMode::Requested | StopMode::Kill) {
                    self.launcher.tell(&Message::StopBegan);
                }
                self.wish =
                    self.wish.max(if *mode == StopMode::Kill { Wish::Kill } else { Wish::Stop });
            }
            Order::SkipGrace => self.wish = self.wish.max(Wish::SkipGrace),
            Order::Intervene(_) => {
                self.launcher.tell(&Message::Intervened(Err("it is not running".to_owned())))
            }
            Order::ReportOutput => self.streams.report_next_output(self.launcher),
            Order::Flush | Order::ReportDeaths => self.launcher.tell(&Message::Flushed),
            Order::Start(_) => {}
        }
    }

    /// Before the container runs. Returns whether it is still wanted.
    pub fn is_wanted_after(&mut self, deadline: Option<Instant>) -> bool {
        self.wait(&[], deadline);
        while let Some(order) = self.orders.pop_front() {
            self.follow(&order);
        }
        self.wish == Wish::Run
    }

    pub fn has_lost_launcher(&self) -> bool {
        let exit = self.launcher.exit.as_ref().map(AsFd::as_fd);
        exit.is_none() || readable_among(&[exit], Some(Instant::now()))[0]
    }
}
