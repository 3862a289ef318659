//! Names and excerpts of text that people and agents wrote.

/// A name as it is compared: lower case, with `_` for `-`.
pub fn fold_name(name: &str) -> String {
    name.trim().to_lowercase().replace('-', "_")
}

/// The candidate that `name` was most likely meant to be, if one is close.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = fold_name(name);
    candidates
        .into_iter()
        .map(|candidate| {
            (
                strsim::jaro_winkler(&name, &fold_name(candidate)),
                candidate,
            )
        })
        .filter(|(similarity, _)| *similarity > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// The first line that has text, without control characters, cut to `max` characters.
pub fn headline(text: &str, max: usize) -> String {
    let is_gap = |c: char| c.is_whitespace() || c.is_control();
    let line = text
        .lines()
        .find(|line| !line.chars().all(is_gap))
        .unwrap_or_default();
    let words: Vec<&str> = line.split(is_gap).filter(|word| !word.is_empty()).collect();
    let line = words.join(" ");
    if line.chars().count() <= max {
        return line;
    }
    let cut: String = line.chars().take(max.saturating_sub(1)).collect();
    format!("{}…", cut.trim_end())
}

/// The last line that has text, as a [`headline`]: where a program says what went wrong.
pub fn last_line(output: &str) -> String {
    headline(
        output
            .lines()
            .rfind(|line| !line.trim().is_empty())
            .unwrap_or("no output"),
        200,
    )
}

/// Reads a setting that may be one value or a list of them. Blank ones are dropped.
pub fn one_or_many<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<String>, D::Error> {
    use serde_json::Value;
    let values = match serde::Deserialize::deserialize(deserializer)? {
        Value::Array(values) => values,
        value => vec![value],
    };
    let text = |value| match value {
        Value::String(text) if text.trim().is_empty() => None,
        Value::String(text) => Some(Ok(text)),
        Value::Number(number) => Some(Ok(number.to_string())),
        Value::Null => None,
        _ => Some(Err(serde::de::Error::custom(
            "expected a string, or a list of strings",
        ))),
    };
    values.into_iter().filter_map(text).collect()
}

/// At most `max` bytes from the start of `text`, with a mark where it was cut.
pub fn head(text: &str, max: usize) -> String {
    let end = text.floor_char_boundary(max);
    match text.len() - end {
        0 => text.to_owned(),
        cut => format!("{}\n[{cut} more bytes cut]", &text[..end]),
    }
}

/// Makes text safe to show in a terminal or a browser, by escaping control characters and
/// bidirectional overrides.
pub fn clean(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (c.is_control() && !matches!(c, '\n' | '\t')) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Spells out the characters that take no room, and so could hide a difference in code.
pub fn reveal_invisible(code: &str) -> String {
    let mut shown = String::with_capacity(code.len());
    for c in code.chars() {
        match c {
            '\u{ad}'
            | '\u{200b}'..='\u{200f}'
            | '\u{2060}'..='\u{2064}'
            | '\u{3164}'
            | '\u{feff}'
            | '\u{e0000}'..='\u{e007f}' => shown.extend(c.escape_unicode()),
            _ => shown.push(c),
        }
    }
    shown
}

/// `1 file`, `2 files`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// A list for a message: the first few items, then how many more there are.
pub fn some_of<S: AsRef<str>>(items: &[S]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<&str> = items.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match items.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Adds "did you mean" to serde's message about an unknown key.
pub fn suggest_key(message: &str) -> String {
    let suggestion = message.split_once("unknown field `").and_then(|(_, rest)| {
        let (key, rest) = rest.lines().next()?.split_once('`')?;
        let known = rest.split(|c: char| !c.is_alphanumeric() && c != '_');
        nearest(
            key,
            known.filter(|word| !["", "expected", "one", "of", "or"].contains(word)),
        )
    });
    match suggestion {
        Some(key) => format!("{}; did you mean `{key}`?", message.trim_end()),
        None => message.trim_end().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_headline_is_one_clean_line() {
        assert_eq!(
            headline("\n \x07\n fix\tthe \x1b date\r\nmore", 40),
            "fix the date"
        );
        assert_eq!(headline("ééééééé", 4), "ééé…");
    }

    #[test]
    fn a_terminal_is_given_nothing_to_obey() {
        assert_eq!(
            clean("a\x1b]0;x\x07\u{9b}\r\n\tb\rc\u{202e}é"),
            "a\\u{1b}]0;x\\u{7}\\u{9b}\n\tb\\rc\\u{202e}é"
        );
    }

    #[test]
    fn a_cut_falls_between_characters_and_is_marked() {
        assert_eq!(head("aéb", 2), "a\n[3 more bytes cut]");
        assert_eq!(head("aéb", 4), "aéb");
    }

    #[test]
    fn an_unknown_key_gets_the_nearest_known_one() {
        let message = "unknown field `chek`, expected one of `check`, `setup`";
        assert_eq!(
            suggest_key(message),
            format!("{message}; did you mean `check`?")
        );
        let message = "unknown field `zzz`, expected one of `check`, `setup`";
        assert_eq!(suggest_key(message), message);
    }
}
