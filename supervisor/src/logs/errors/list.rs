//! A log's errors, each kind once, and which of them to show in the room that there is.

use std::ops::Range;

use super::trace::{Row, Trace, counted};

const MOST_KINDS: usize = 32;
/// More errors are shown only while each trace keeps this many rows besides its names.
const ROOM_FOR_FRAMES: usize = 3;

#[derive(Clone, Debug)]
struct Kind {
    first: Trace,
    likeness: u64,
    count: usize,
}

#[derive(Clone, Debug, Default)]
pub struct ErrorList {
    /// In the order in which they first came.
    kinds: Vec<Kind>,
    total: usize,
    /// From the start of the first error to the end of the last.
    pub span: Option<Range<u64>>,
    /// How many bytes were skipped, because there were too many errors.
    pub(super) unsearched: u64,
}

impl ErrorList {
    pub(super) fn add(&mut self, trace: Trace, place: Range<u64>) {
        self.total += 1;
        self.span.get_or_insert(place.clone()).end = place.end;
        let likeness = trace.likeness();
        if let Some(kind) = self.kinds.iter_mut().find(|kind| kind.likeness == likeness) {
            kind.count += 1;
            return;
        }
        if self.kinds.len() == MOST_KINDS {
            // The first and the newest stay, and a trace outlasts single lines.
            let middle = MOST_KINDS / 4..MOST_KINDS * 3 / 4;
            let single = middle.clone().find(|&index| !self.kinds[index].first.has_frames());
            self.kinds.remove(single.unwrap_or(MOST_KINDS / 2));
        }
        self.kinds.push(Kind { first: trace, likeness, count: 1 });
    }

    pub fn has_repeats(&self) -> bool {
        self.total > self.kinds.len()
    }

    /// The line that names the likeliest error. Of a chain of causes, it is the last.
    pub fn cause(&self) -> Option<String> {
        self.choose(0).first()?.first.last_name().map(|name| name.trim().to_owned())
    }

    /// About `room` rows. The names of one error are shown even if they need more.
    pub fn rows(&self, room: usize) -> Vec<Row> {
        let room = room.saturating_sub(usize::from(self.unsearched > 0));
        let chosen = self.choose(room);
        let others = self.total - chosen.iter().map(|kind| kind.count).sum::<usize>();
        let needed: usize = chosen.iter().map(|kind| kind.least_room()).sum();
        let mut spare = room.saturating_sub(needed + usize::from(others > 0));
        let mut traces = chosen.iter().filter(|kind| kind.first.has_frames()).count();
        let mut rows = Vec::new();
        for kind in chosen {
            let share = if kind.first.has_frames() { spare / traces } else { 0 };
            traces -= usize::from(kind.first.has_frames());
            let own = kind.rows(share);
            spare = (spare + kind.least_room()).saturating_sub(own.len());
            rows.extend(own);
        }
        rows.extend(
            (others > 0).then(|| Row::Note(format!("and {}", counted(others, "other error")))),
        );
        rows.extend((self.unsearched > 0).then(|| {
            let size = self.unsearched.div_ceil(1 << 20);
            Row::Note(format!("too many to read: {size} MiB before the end were not searched"))
        }));
        rows
    }

    /// Traces go before single lines, and the first and the last before those between them.
    fn choose(&self, room: usize) -> Vec<&Kind> {
        let mut order: Vec<_> = (0..self.kinds.len()).collect();
        order.sort_by_key(|&index| {
            (!self.kinds[index].first.has_frames(), index.min(self.kinds.len() - 1 - index))
        });
        // One row is for the count of the others.
        let mut used = 1;
        order.retain(|&index| {
            let kind = &self.kinds[index];
            let need = kind.least_room() + ROOM_FOR_FRAMES * usize::from(kind.first.has_frames());
            let fits = used == 1 || used + need <= room;
            used += if fits { need } else { 0 };
            fits
        });
        order.sort_unstable();
        order.into_iter().map(|index| &self.kinds[index]).collect()
    }
}

impl Kind {
    /// A chain of causes can be endless.
    const MOST_ROOM_FOR_NAMES: usize = 8;

    fn room_for_names(&self) -> usize {
        self.first.least_room().min(Self::MOST_ROOM_FOR_NAMES)
    }

    fn least_room(&self) -> usize {
        self.room_for_names() + usize::from(self.count > 1)
    }

    fn rows(&self, spare: usize) -> Vec<Row> {
        let mut rows = self.first.rows(self.room_for_names() + spare);
        rows.extend(
            (self.count > 1).then(|| Row::Note(format!("and {} more like it", self.count - 1))),
        );
        rows
    }
}
