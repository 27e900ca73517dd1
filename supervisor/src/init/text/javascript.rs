//! Reading the values of a JavaScript config file, as far as they are plain.

use std::cell::{Cell, RefCell};

use indexmap::IndexMap;

use super::{is_identifier, pattern};

/// Bounds the work on constants that refer to each other.
const MOST_STEPS: u32 = 400;
/// Each step reads all of one.
const LONGEST_EXPRESSION: usize = 32 << 10;
const LONGEST_VALUE: usize = 4096;

pub fn without_comments(code: &str) -> String {
    let token = pattern!(
        r#"(?s)("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`(?:\\.|[^`\\])*`|\\.)|//[^\n]*|/\*.*?(?:\*/|$)"#
    );
    token.replace_all(code, "$1").into_owned()
}

/// The offsets of the characters that are outside strings and brackets, up to the end of the
/// enclosing bracket, whose offset comes last.
fn top_level(code: &str) -> impl Iterator<Item = usize> {
    let (mut quote, mut is_escaped, mut depth) = (None, false, 0);
    let visible = move |(at, character): (usize, char)| {
        if depth < 0 {
            return None;
        }
        let was_outside = quote.is_none() && depth == 0;
        match (quote, character) {
            _ if is_escaped => is_escaped = false,
            (_, '\\') => is_escaped = true,
            (Some(open), _) => quote = Some(open).filter(|_| open != character),
            (None, '"' | '\'' | '`') => quote = Some(character),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            (None, _) => {}
        }
        Some(was_outside.then_some(at))
    };
    code.char_indices().map_while(visible).flatten()
}

fn split_once<'a>(code: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let at = top_level(code).find(|&at| code[at..].starts_with(separator))?;
    Some((code[..at].trim(), code[at + separator.len()..].trim()))
}

/// The expression that `code` starts with.
fn expression(code: &str) -> &str {
    let code = code.trim_start();
    // The first line break of a gap decides for all.
    let mut gap_end = 0;
    let is_end = |&at: &usize| {
        let (before, rest) = code.split_at(at);
        if at < gap_end || !rest.starts_with('\n') {
            return rest.starts_with([',', ';', ')', ']', '}']);
        }
        let (next, operators) = (rest.trim_start(), ['?', ':', '|', '+']);
        gap_end = code.len() - next.len();
        !before.trim_end().ends_with(operators) && !next.starts_with(operators)
    };
    code[..top_level(code).find(is_end).unwrap_or(code.len())].trim()
}

/// The items of an array or an object.
pub fn items(code: &str) -> Vec<&str> {
    let (mut items, mut rest) = (Vec::new(), code.strip_prefix(['[', '{']).unwrap_or(""));
    while let Some((item, after)) = split_once(rest, ",") {
        items.push(item);
        rest = after;
    }
    items.push(expression(rest));
    items.retain(|item| !item.is_empty());
    items
}

/// The keys and values of an object.
pub fn fields(object: &str) -> IndexMap<&str, &str> {
    let pairs = items(object).into_iter().map(|item| split_once(item, ":").unwrap_or((item, item)));
    pairs.map(|(key, value)| (key.trim_matches(['"', '\'']), value)).collect()
}

/// The value of each property with this name, at any depth.
pub fn properties<'a>(code: &'a str, name: &str) -> Vec<&'a str> {
    let value = |(at, key): (usize, &'a str)| {
        let before = code[..at].trim_end_matches(['"', '\'']).trim_end();
        let after = code[at + key.len()..].trim_start_matches(['"', '\'']).trim_start();
        match after.strip_prefix(':') {
            _ if !before.ends_with(['{', ',']) => None,
            Some(value) => Some(expression(value)),
            None => after.starts_with([',', '}']).then_some(key),
        }
    };
    code.match_indices(name).filter_map(value).take(100).collect()
}

/// Evaluates a file's expressions as if no variable but `CI` could be set.
pub struct Evaluator<'a> {
    code: &'a str,
    is_ci: bool,
    steps: Cell<u32>,
    /// The variables that a result depended on, with the values that were assumed.
    pub assumed: RefCell<IndexMap<String, String>>,
}

impl<'a> Evaluator<'a> {
    pub fn new(code: &'a str, is_ci: bool) -> Self {
        Self { code, is_ci, steps: Cell::new(0), assumed: RefCell::default() }
    }

    /// The expression that is left when constants are looked up and conditions are decided.
    pub fn resolve(&self, code: &'a str) -> Option<&'a str> {
        self.steps.set(self.steps.get() + 1);
        if self.steps.get() > MOST_STEPS || code.len() > LONGEST_EXPRESSION {
            return None;
        }
        let is_question = |&at: &usize| {
            code[at..].starts_with('?')
                && !code[at + 1..].starts_with(['?', '.'])
                && !code[..at].ends_with('?')
        };
        if let Some(at) = top_level(code).find(is_question) {
            let (yes, no) = split_once(&code[at + 1..], ":")?;
            return self.resolve(if self.is_true(code[..at].trim())? { yes } else { no });
        }
        if is_identifier(code) && !["true", "false", "undefined"].contains(&code) {
            let declaration = pattern!(r"\b(?:const|let|var)\s+(\w+)\s*(?::[^=\n]+)?=");
            let found = declaration.captures_iter(self.code).find(|found| &found[1] == code)?;
            return self.resolve(expression(&self.code[found.get(0)?.end()..]));
        }
        Some(code)
    }

    pub fn is_true(&self, code: &'a str) -> Option<bool> {
        let code = self.resolve(code)?;
        let positive = code.trim_start_matches('!');
        if positive != code {
            return Some(
                self.is_true(positive)? == (code.len() - positive.len()).is_multiple_of(2),
            );
        }
        Some(!["", "false", "0", "undefined"].contains(&self.text(code)?.as_str()))
    }

    /// The value of a string or a number.
    pub fn text(&self, code: &'a str) -> Option<String> {
        let code = self.resolve(code)?;
        if let Some((first, second)) = split_once(code, "||").or_else(|| split_once(code, "??")) {
            let value = self.text(first)?;
            if !value.is_empty() {
                return Some(value);
            }
            let fallback = self.text(second)?;
            if let Some(name) = variable(first).filter(|&name| name != "CI") {
                self.assumed.borrow_mut().insert(name.to_owned(), fallback.clone());
            }
            return Some(fallback);
        }
        if let Some((left, right)) = split_once(code, "+") {
            let left = if left.is_empty() { String::new() } else { self.text(left)? };
            return Some(left + &self.text(right)?).filter(|sum| sum.len() <= LONGEST_VALUE);
        }
        if let Some(name) = variable(code) {
            let value = if name == "CI" && self.is_ci { "true" } else { "" };
            self.assumed.borrow_mut().entry(name.to_owned()).or_insert_with(|| value.to_owned());
            return Some(value.to_owned());
        }
        if let Some(call) =
            pattern!(r"^(?:Number|String|Boolean|(?:Number\.)?parseInt)?\(").find(code)
        {
            return self.text(expression(&code[call.end()..]));
        }
        match code.chars().next()? {
            quote @ ('"' | '\'' | '`') => self.string(code[1..].strip_suffix(quote)?, quote == '`'),
            _ => {
                pattern!(r"^(?:\d+|true|false|undefined)$").is_match(code).then(|| code.to_owned())
            }
        }
    }

    fn string(&self, mut rest: &'a str, is_template: bool) -> Option<String> {
        let mut value = String::new();
        while let Some(character) = rest.chars().next() {
            rest = &rest[character.len_utf8()..];
            if character == '\\' {
                let escaped = rest.chars().next()?;
                value.push(if escaped == 'n' { '\n' } else { escaped });
                rest = &rest[escaped.len_utf8()..];
            } else if is_template && character == '$' && rest.starts_with('{') {
                let (inner, after) = rest[1..].split_once('}')?;
                value += &self.text(inner.trim())?;
                rest = after;
            } else {
                value.push(character);
            }
        }
        Some(value).filter(|value| value.len() <= LONGEST_VALUE)
    }
}

fn variable(code: &str) -> Option<&str> {
    let access = pattern!(
        r#"^(?:Number\(|parseInt\()?(?:process\.)?env(?:\.|\[['"])([A-Za-z_][A-Za-z0-9_]*)['"\])!]*$"#
    );
    Some(access.captures(code)?.get(1)?.as_str())
}
