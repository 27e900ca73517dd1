//! `${VAR}` and `${VAR:-default}`. `$${` is a literal `${`, and any other `$` is itself.

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ExpandError {
    #[error("the variable `{0}` is not set")]
    Unset(String),
    #[error("`{0}` is neither ${{VAR}} nor ${{VAR:-default}}")]
    Syntax(String),
    #[error("the variables and arguments of one child are over the limit of 2 MiB")]
    TooLong,
}

/// By default, Linux executes nothing whose variables and arguments are longer together.
pub const MOST_EXPANDED: usize = 2 << 20;
const DEEPEST: usize = 16;

pub fn expand(text: &str, lookup: &dyn Fn(&str) -> Option<String>) -> Result<String, ExpandError> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let end = closing_brace(after).ok_or_else(|| ExpandError::Syntax("${…".to_owned()))?;
        let inside = &after[..end];
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(n, d)| (n, Some(d)));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(ExpandError::Syntax(format!("${{{inside}}}")));
        }
        expanded += &match (lookup(name), default) {
            (Some(value), Some(default)) if value.is_empty() => expand(default, lookup)?,
            (Some(value), _) => value,
            (None, Some(default)) => expand(default, lookup)?,
            (None, None) => return Err(ExpandError::Unset(name.to_owned())),
        };
        if expanded.len() > MOST_EXPANDED {
            return Err(ExpandError::TooLong);
        }
        rest = &after[end + 1..];
    }
    Ok(expanded + rest)
}

/// The variables that the text names as `${VAR}`, also in defaults.
pub fn references(text: &str) -> impl Iterator<Item = &str> {
    text.split("${").skip(1).map(leading_name)
}

/// Those that it names as `$VAR`.
pub fn bare_references(text: &str) -> impl Iterator<Item = &str> {
    text.split('$').skip(1).map(leading_name)
}

fn leading_name(text: &str) -> &str {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default()
}

/// A default may hold further references.
fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 0;
    for (at, character) in text.char_indices() {
        match character {
            '{' if text[..at].ends_with('$') && depth == DEEPEST => return None,
            '{' if text[..at].ends_with('$') => depth += 1,
            '}' if depth == 0 => return Some(at),
            '}' => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn with_some_variables(text: &str) -> Result<String, ExpandError> {
        let known = [("A", "1"), ("EMPTY", ""), ("TRICKY", "${A}")];
        expand(text, &|name| Some(known.iter().find(|(key, _)| *key == name)?.1.to_owned()))
    }

    #[test]
    fn references_are_replaced_once_and_other_dollars_stay() {
        for (text, expected) in [
            ("x${A}y${A}", "x1y1"),
            ("${B:-2} ${EMPTY:-3} ${A:-4} [${EMPTY}]", "2 3 1 []"),
            ("${B:-${C:-${A}}}!", "1!"),
            ("$${A} pa$$word $A $", "${A} pa$$word $A $"),
            ("${TRICKY}", "${A}"),
        ] {
            assert_eq!(with_some_variables(text).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn an_unset_or_unfinished_reference_is_an_error() {
        assert_eq!(with_some_variables("${B}"), Err(ExpandError::Unset("B".to_owned())));
        let bottomless = "${B:-".repeat(10_000) + &"}".repeat(10_000);
        for text in ["${A", "${}", "${A:?}", &bottomless] {
            assert!(matches!(with_some_variables(text), Err(ExpandError::Syntax(_))));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn any_text_is_handled_and_survives_escaping(text in r"(\$|\{|\}|:-|A|B|é| ){0,24}") {
            let _ = with_some_variables(&text);
            prop_assert_eq!(with_some_variables(&text.replace("${", "$${")), Ok(text));
        }
    }
}
