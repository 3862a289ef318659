//! Passwords and tokens in settings. One reader serves INI, YAML, TOML, JSON, XML and the shell.

use crate::secrets::is_secret_name;

/// Only this much of a name or a value is examined, so that a long line takes linear time.
const MAX_FIELD_BYTES: usize = 256;

/// A setting holds a secret if its name ends in one of these, ignoring case and punctuation.
const SECRET_ENDINGS: &str = "password passwd passphrase pass pwd secret token auth authident apikey accesskey secretkey \
    privatekey accountkey masterkey encryptionkey signingkey keybase clientkeydata";
/// Endings that match `SECRET_ENDINGS` only by coincidence.
const OTHER_ENDINGS: &[&str] = &["bypass", "compass", "oauth", "oldpwd"];
/// A setting with one of these in its name only refers to a secret, or is public.
const REFERRING_WORDS: &[&str] = &[
    "public",
    "name",
    "path",
    "file",
    "arn",
    "url",
    "uri",
    "kms",
    "fingerprint",
];

const PLACEHOLDERS: &str = "true false null none nil yes no on off password passwd pass secret token string \
    postgres mysql root admin user test dev dummy todo tbd redacted";
const PLACEHOLDER_STARTS: &[&str] = &[
    "your",
    "my-",
    "my_",
    "change",
    "replace",
    "insert",
    "enter",
    "paste",
    "example",
    "placeholder",
    "xxx",
    "***",
];
/// Prefixes of values that are fetched from elsewhere, are encrypted, or are not scalars.
const REFERENCE_STARTS: &[&str] = &[
    "$", "%", "<", "{", "[", "(", "`", "!", "|", ">", "*", "&", "~", "./", "../", "ENC[", "op://",
    "vault:", "arn:",
];

/// How much evidence is needed for a value to count as a secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strictness {
    /// The setting's name is enough: the file is one that a tool reads passwords from.
    Name,
    /// The value must not be a plain word either.
    NameAndValue,
}

pub fn has_secret(text: &str, strictness: Strictness) -> bool {
    let mut is_for_tests = false;
    for line in text.lines() {
        // Rails keeps the secrets of each environment under its name, and its tests need their own.
        if line.starts_with(|c: char| c.is_ascii_alphabetic()) {
            is_for_tests = line.starts_with("development:") || line.starts_with("test:");
        }
        if !is_for_tests && line_has_secret(line.trim(), strictness) {
            return true;
        }
    }
    false
}

fn line_has_secret(line: &str, strictness: Strictness) -> bool {
    // NuGet writes `key="Password" value="…"`, and Yarn 1 `"name" "value"`.
    let line = line.replace("\" value=", "=").replace("\" \"", "=\"");
    secret_values(&line, strictness).next().is_some() || has_url_with_password(&line)
}

/// The secrets that `line` assigns to a name.
pub fn secret_values(line: &str, strictness: Strictness) -> impl Iterator<Item = &str> {
    // A comment may be prose, or a real token that was commented out.
    let is_comment = line.starts_with(['#', ';']) || line.starts_with("// ");
    let is_secret = move |(name, value): &(String, &str)| {
        let has_secret_ending = SECRET_ENDINGS
            .split(' ')
            .any(|ending| name.ends_with(ending))
            && !OTHER_ENDINGS.iter().any(|ending| name.ends_with(ending))
            && name != "pwd";
        // As in `password_secret = "prod/db"`, which names a secret in a vault.
        let is_path = value.contains('/')
            && value
                .bytes()
                .all(|c| c.is_ascii_lowercase() || b"/-_".contains(&c));
        if is_placeholder(value) || is_path {
            false
        } else if has_secret_ending && !is_comment {
            strictness == Strictness::Name || is_more_than_a_word(value)
        } else {
            let only_refers = REFERRING_WORDS.iter().any(|word| name.contains(word));
            has_token_prefix(value) || (is_random(value) && is_secret_name(name) && !only_refers)
        }
    };
    assignments(line).filter(is_secret).map(|(_, value)| value)
}

/// Each name on the line, in lower case without punctuation, with its value.
fn assignments(line: &str) -> impl Iterator<Item = (String, &str)> {
    line.match_indices(['=', ':', '>']).map(|(at, _)| {
        let before = line[line.ceil_char_boundary(at.saturating_sub(MAX_FIELD_BYTES))..at]
            .trim_end_matches(SPACING);
        let name = before
            .rsplit(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c))
            .next()
            .unwrap_or_default();
        let name = name
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .map(|c| c.to_ascii_lowercase())
            .collect();
        let after = line[at + 1..line.floor_char_boundary(at + 1 + MAX_FIELD_BYTES)].trim_start();
        let value = match after.chars().next() {
            Some(quote @ ('"' | '\'')) => after[1..].split(quote).next(),
            _ => after.split([' ', '\t', ',', '<', '"', '\'']).next(),
        };
        // In `${NPM_TOKEN:-}` the colon assigns nothing.
        let is_in_reference = before
            .rfind("${")
            .is_some_and(|start| !before[start..].contains('}'));
        let value = if is_in_reference {
            ""
        } else {
            value.unwrap_or_default()
        };
        (name, value)
    })
}

const SPACING: [char; 4] = [' ', '\t', '"', '\''];

fn has_url_with_password(line: &str) -> bool {
    line.split("://").skip(1).any(|rest| {
        let authority = rest.split(['/', ' ', '"', '\'']).next().unwrap_or_default();
        let Some((user, _)) = authority.rsplit_once('@') else {
            return false;
        };
        match user.split_once(':') {
            Some((name, password)) => !is_placeholder(password) && password != name,
            None => is_random(user) && !is_placeholder(user),
        }
    })
}

/// Whether a value is only a stand-in for a secret.
pub fn is_placeholder(value: &str) -> bool {
    // A password hash such as bcrypt's starts with `$2`.
    let is_hash = value
        .strip_prefix('$')
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let is_reference = REFERENCE_STARTS
        .iter()
        .any(|start| value.starts_with(start))
        || ["${", "$(", "{{", "..."]
            .iter()
            .any(|part| value.contains(part));
    // A generated password may start like a YAML tag or alias, but those do not mix digits and both
    // letter cases.
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    let is_generated = value.starts_with(['!', '*', '&'])
        && value.len() >= 10
        && [
            u8::is_ascii_digit,
            u8::is_ascii_lowercase,
            u8::is_ascii_uppercase,
        ]
        .into_iter()
        .all(has);
    if value.len() < 3 || (is_reference && !is_hash && !is_generated) {
        return true;
    }
    let lower = value.to_lowercase();
    let is_stock_phrase = PLACEHOLDERS.split(' ').any(|word| word == lower)
        || PLACEHOLDER_STARTS
            .iter()
            .any(|start| lower.starts_with(start))
        || lower.ends_with("here");
    is_stock_phrase && !is_random(value)
}

/// Whether a value is more than a word, a phrase or an identifier.
fn is_more_than_a_word(value: &str) -> bool {
    let has_both_cases = value.contains(char::is_uppercase) && value.contains(char::is_lowercase);
    let has_sign = value.contains(|c: char| c.is_ascii_punctuation());
    let is_one_piece = value.is_ascii() && !value.contains(' ');
    is_one_piece
        && value.len() >= 6
        && (value.contains(|c: char| c.is_ascii_digit()) || (has_both_cases && has_sign))
}

/// Whether a value looks machine-generated: it has a long run of mixed letters and digits.
pub fn is_random(value: &str) -> bool {
    let is_mixed =
        |run: &str| run.contains(|c: char| c.is_ascii_digit()) && run.contains(char::is_alphabetic);
    let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric());
    value.len() >= 16 && !value.contains(' ') && runs.any(|run| run.len() >= 12 && is_mixed(run))
}

/// Whether a value starts as the tokens of a well-known service do.
pub fn has_token_prefix(value: &str) -> bool {
    const PREFIXES: &str =
        "ghp_ gho_ ghs_ ghu_ github_pat_ glpat- npm_ pypi- sk- sk_live_ rk_live_ xoxb- xoxp- hf_";
    PREFIXES.split(' ').any(|prefix| value.starts_with(prefix)) && is_random(value)
}

/// Whether a setting called `name`, in lower case without punctuation, has a value that passes
/// `test`.
pub fn has_setting(text: &str, name: &str, test: impl Fn(&str) -> bool) -> bool {
    text.lines()
        .flat_map(assignments)
        .any(|(found, value)| found == name && !is_placeholder(value) && test(value))
}
