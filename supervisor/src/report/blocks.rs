//! How the services share the room after a failed test.

use std::fmt;
use std::path::Path;

use super::excerpt::{Excerpt, Room, STOP_LINES, TAIL_LINES, quote_rows};
use crate::logs::errors::ErrorList;

/// All services together get about two screens.
const ROWS: usize = 80;
const HEALTHY_ROWS: usize = 16;
const EARLIER_ROWS: usize = 10;
/// Of each topic.
const MOST_SERVICES: usize = 10;
const SHORT_TAIL: usize = 2;

/// What one service's log has to say of a test.
pub struct Evidence<'a> {
    pub service: &'a str,
    pub log: &'a Path,
    pub during: &'a Excerpt,
    pub before: &'a ErrorList,
}

/// The likelier a block is to hold the cause, the later it comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Healthy,
    EarlierErrors,
    Errors,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub topic: Topic,
    /// `None` if several share it.
    pub service: Option<String>,
    /// The one line that best names its errors.
    pub cause: Option<String>,
    heading: String,
    /// Each after a line break.
    pub rows: String,
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.heading, self.rows)
    }
}

/// In the order of their topics.
pub fn blocks(all: &[Evidence<'_>]) -> Vec<Block> {
    let (failing, healthy): (Vec<_>, Vec<_>) =
        all.iter().filter(|it| !it.during.is_silent()).partition(|it| it.during.has_errors());
    let earlier: Vec<_> = all.iter().filter(|it| it.before.span.is_some()).collect();
    let shared = [healthy_block(&healthy, !failing.is_empty()), earlier_block(&earlier)];
    let mut blocks: Vec<_> = shared.into_iter().flatten().collect();
    let used: usize = blocks.iter().map(|block| block.rows.lines().count()).sum();
    let (shown, left_out) = limited(&failing);
    for (index, evidence) in shown.iter().enumerate() {
        // Each has a heading, and a label above its tail.
        let rows = ROWS.saturating_sub(used) / shown.len();
        let room = Room {
            errors: rows.saturating_sub(2 + SHORT_TAIL).min(ROWS / 3),
            tail_after_errors: SHORT_TAIL,
            tail: rows.saturating_sub(1).clamp(SHORT_TAIL, TAIL_LINES),
            stop: 0,
        };
        let mut block = own_block(Topic::Errors, evidence, room);
        if index + 1 == shown.len() {
            block.rows += &left_out;
        }
        blocks.push(block);
    }
    blocks
}

fn own_block(topic: Topic, evidence: &Evidence<'_>, room: Room) -> Block {
    let Evidence { service, log, during, .. } = *evidence;
    let quote = during.quote(service, room);
    Block {
        topic,
        service: Some(service.to_owned()),
        cause: during.cause(),
        heading: format!("log of {service}: {}", quote.heading(log)),
        rows: quote.text,
    }
}

fn healthy_block(healthy: &[&Evidence<'_>], is_beside_errors: bool) -> Option<Block> {
    let (shown, left_out) = limited(healthy);
    let most = if is_beside_errors { SHORT_TAIL } else { TAIL_LINES };
    let tail = HEALTHY_ROWS.checked_div(shown.len())?.min(most);
    let room = Room { errors: 0, tail_after_errors: 0, tail, stop: 0 };
    if let [only] = shown {
        let stop = if is_beside_errors { 0 } else { STOP_LINES };
        return Some(own_block(Topic::Healthy, only, Room { stop, ..room }));
    }
    let rows: String = shown.iter().map(|it| it.during.quote(it.service, room).text).collect();
    Some(Block {
        topic: Topic::Healthy,
        service: None,
        cause: None,
        heading: format!("logs without errors: last lines below; {}", whereabouts(shown)),
        rows: rows + &left_out,
    })
}

fn earlier_block(earlier: &[&Evidence<'_>]) -> Option<Block> {
    let (shown, left_out) = limited(earlier);
    let room = EARLIER_ROWS.checked_div(shown.len())?;
    let rows: String =
        shown.iter().map(|it| quote_rows(it.service, &it.before.rows(room))).collect();
    Some(Block {
        topic: Topic::EarlierErrors,
        service: None,
        cause: shown[0].before.cause(),
        heading: format!("logs from before the test: errors below; {}", whereabouts(shown)),
        rows: rows + &left_out,
    })
}

/// Those that there is room for, and a row for the others.
fn limited<'a, 'b>(all: &'a [&'a Evidence<'b>]) -> (&'a [&'a Evidence<'b>], String) {
    let (shown, others) = all.split_at(all.len().min(MOST_SERVICES));
    let row = match others {
        [] => String::new(),
        [only] => format!("\n  left out: {}", only.service),
        [first, more @ ..] => format!("\n  left out: {} and {} more", first.service, more.len()),
    };
    (shown, row)
}

/// A run's logs share one directory.
fn whereabouts(shown: &[&Evidence<'_>]) -> String {
    let log = shown[0].log;
    format!("more in {}", log.parent().filter(|_| shown.len() > 1).unwrap_or(log).display())
}
