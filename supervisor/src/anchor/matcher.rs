//! Looking for ready lines in output that arrives in arbitrary pieces.

use anstream::adapter::StripBytes;
use regex::bytes::Regex;

use crate::config::LONGEST_CAPTURE;
use crate::model::{Groups, LinePattern};

/// How much of a long line is remembered, and so how long a match can be.
const WINDOW: usize = 16 << 10;
/// A capture that is cut then is over its limit, and so is refused.
const CAPTURE_WINDOW: usize = 2 * LONGEST_CAPTURE;

struct Search {
    id: usize,
    regex: Regex,
    captures: bool,
    /// How many more lines must match.
    wanted: u32,
    /// The match in the current line.
    found: Option<Groups>,
}

pub struct Matcher {
    pending: Vec<Search>,
    /// The current line so far, without colour codes.
    line: Vec<u8>,
    /// 1 once the line's start is forgotten, so that `^` cannot match there.
    search_from: usize,
    colours: StripBytes,
}

impl Search {
    /// A match with groups must begin before `settled`, since a later one may still grow.
    fn look(&mut self, line: &[u8], from: usize, settled: usize) {
        if self.found.is_some() {
            return;
        }
        self.found = match self.captures {
            false => self.regex.is_match_at(line, from).then(Groups::new),
            true => (settled > 0).then(|| self.groups(line, from, settled)).flatten(),
        };
        self.wanted -= u32::from(self.found.is_some());
    }

    fn groups(&self, line: &[u8], from: usize, settled: usize) -> Option<Groups> {
        let found = self.regex.captures_at(line, from)?;
        let group = |name: &str| {
            let text = found.name(name).map_or(&[][..], |text| text.as_bytes());
            (name.to_owned(), String::from_utf8_lossy(text).into_owned())
        };
        (found.get(0)?.start() < settled)
            .then(|| self.regex.capture_names().flatten().map(group).collect())
    }
}

impl Matcher {
    pub fn new(patterns: &[(usize, LinePattern)]) -> Result<Self, regex::Error> {
        let compile = |(id, pattern): &(usize, LinePattern)| {
            let &LinePattern { count, captures, .. } = pattern;
            let regex = Regex::new(&pattern.regex)?;
            Ok(Search { id: *id, regex, captures, wanted: count, found: None })
        };
        let pending = patterns.iter().map(compile).collect::<Result<_, _>>()?;
        Ok(Self { pending, line: Vec::new(), search_from: 0, colours: StripBytes::new() })
    }

    /// The patterns that have now matched often enough, with the groups of their last match.
    pub fn feed(&mut self, output: &[u8]) -> Vec<(usize, Groups)> {
        let mut matched = Vec::new();
        let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        let mut pieces = output.split_inclusive(is_line_end);
        while !self.pending.is_empty()
            && let Some(piece) = pieces.next()
        {
            let ends_line = piece.last().is_some_and(is_line_end);
            let text = &piece[..piece.len() - usize::from(ends_line)];
            self.colours.strip_next(text).for_each(|plain| self.line.extend_from_slice(plain));
            let window =
                if self.pending.iter().any(|it| it.captures) { CAPTURE_WINDOW } else { WINDOW };
            let excess = if self.line.len() > 2 * window { self.line.len() - window } else { 0 };
            let settled = if ends_line { usize::MAX } else { excess };
            for search in &mut self.pending {
                search.look(&self.line, self.search_from, settled);
            }
            let is_done = |search: &mut Search| search.wanted == 0;
            let done = self.pending.extract_if(.., is_done);
            matched.extend(done.map(|search| (search.id, search.found.unwrap_or_default())));
            if ends_line {
                // An escape sequence that never ends must not swallow the following lines.
                (self.search_from, self.colours) = (0, StripBytes::new());
                self.line.clear();
                self.pending.iter_mut().for_each(|search| search.found = None);
            } else if excess > 0 {
                self.line.drain(..excess);
                self.search_from = 1;
            }
        }
        matched
    }

    /// The end of the output finishes its last line.
    pub fn end(&mut self) -> Vec<(usize, Groups)> {
        if self.line.is_empty() { Vec::new() } else { self.feed(b"\n") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(regex: &str, count: u32, captures: bool, pieces: &[&[u8]]) -> Vec<Groups> {
        let pattern = LinePattern { regex: regex.to_owned(), count, captures };
        let mut matcher = Matcher::new(&[(7, pattern)]).unwrap();
        pieces.iter().flat_map(|piece| matcher.feed(piece)).map(|(_, groups)| groups).collect()
    }

    fn matches(pattern: &str, pieces: &[&[u8]]) -> bool {
        search(pattern, 1, false, pieces).len() == 1
    }

    #[test]
    fn a_line_counts_once_and_gives_its_whole_group_wherever_it_is_cut() {
        let output = b"port 1 port 2\r\nport \x1b[1m41234\x1b[0m\n";
        for cut in 0..output.len() {
            let pieces = <[_; 2]>::from(output.split_at(cut));
            let found = search(r"port (?<N>\d+)(?<X>x)?", 2, true, &pieces);
            let expected = [("N", "41234"), ("X", "")].map(|(n, text)| (n.into(), text.into()));
            assert_eq!(found, [expected], "cut at {cut}");
            assert_eq!(search("port", 2, false, &pieces).len(), 1);
            assert!(search("port", 3, false, &pieces).is_empty());
        }
    }

    #[test]
    fn a_group_at_the_start_of_a_long_line_is_not_forgotten() {
        let found = search(r"port (?<N>\d+)", 1, true, &[b"port 80 ", &[b'x'; 3 * WINDOW], b"\n"]);
        assert_eq!(found, [[("N".into(), "80".into())]]);
    }

    #[test]
    fn a_line_matches_wherever_it_is_cut() {
        let output = b"\xff\x1b]0;title\nx\r\x1b[32mready\x1b[0m on \xc3\xa9\r\nready on \xc3\xa9";
        for cut in 0..output.len() {
            let (first, second) = output.split_at(cut);
            assert!(matches("^ready on é$", &[first, second]), "cut at {cut}");
        }
    }

    #[test]
    fn a_match_neither_spans_lines_nor_starts_in_a_long_one() {
        assert!(!matches("ready", &[b"rea\ndy"]));
        let long = [b"-".as_slice(), &[b'x'; 3 * WINDOW]].concat();
        assert!(!matches("^x", &[&long, b"x"]));
        assert!(matches("xready", &[&long, b"ready"]));
    }
}
