//! Looking for ready lines in output that arrives in arbitrary pieces.

use anstream::adapter::StripBytes;
use regex::bytes::Regex;

/// How much of a long line is remembered, and so how long a match can be.
const WINDOW: usize = 16 << 10;

pub struct Matcher {
    pending: Vec<(usize, Regex)>,
    /// The current line so far, without colour codes.
    line: Vec<u8>,
    /// 1 once the line's start is forgotten, so that `^` cannot match there.
    search_from: usize,
    colours: StripBytes,
}

impl Matcher {
    pub fn new(patterns: &[(usize, String)]) -> Result<Self, regex::Error> {
        let compile = |(id, pattern): &(usize, String)| Ok((*id, Regex::new(pattern)?));
        let pending = patterns.iter().map(compile).collect::<Result<_, _>>()?;
        Ok(Self { pending, line: Vec::new(), search_from: 0, colours: StripBytes::new() })
    }

    /// The patterns that match for the first time, in a finished line or not.
    pub fn feed(&mut self, output: &[u8]) -> Vec<usize> {
        let mut matched = Vec::new();
        let is_line_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        let mut pieces = output.split_inclusive(is_line_end);
        while !self.pending.is_empty()
            && let Some(piece) = pieces.next()
        {
            let ends_line = piece.last().is_some_and(is_line_end);
            let text = &piece[..piece.len() - usize::from(ends_line)];
            self.colours.strip_next(text).for_each(|plain| self.line.extend_from_slice(plain));
            let is_found =
                |(_, regex): &mut (_, Regex)| regex.is_match_at(&self.line, self.search_from);
            matched.extend(self.pending.extract_if(.., is_found).map(|(id, _)| id));
            if ends_line {
                // An escape sequence that never ends must not swallow the following lines.
                (self.search_from, self.colours) = (0, StripBytes::new());
                self.line.clear();
            } else if self.line.len() > 2 * WINDOW {
                self.line.drain(..self.line.len() - WINDOW);
                self.search_from = 1;
            }
        }
        matched
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, pieces: &[&[u8]]) -> bool {
        let mut matcher = Matcher::new(&[(7, pattern.to_owned())]).unwrap();
        pieces.iter().flat_map(|piece| matcher.feed(piece)).eq([7])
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
