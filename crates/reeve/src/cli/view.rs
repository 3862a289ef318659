//! Records as text for people. Whatever a user or an agent wrote goes through [`clean`].

pub mod board;
pub mod card;
pub mod content;
pub mod live;
pub mod plan;
pub mod receipt;
pub mod session;
pub mod task;
pub mod transcript;

use std::fmt::{self, Display};

use comfy_table::{Table, presets};
use console::{StyledObject, style};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use reeve_core::page::Page;

/// Text that a terminal will show and not obey. Controls, and the marks that reorder a line, are spelt out.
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

/// Labels beside their values. A field with no value is left out.
#[derive(Debug, Default)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    pub fn add(&mut self, label: &str, value: impl Display) {
        let value = value.to_string();
        if !value.trim().is_empty() {
            self.0.push((label.to_owned(), value));
        }
    }
}

impl Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.0.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
        for (label, value) in &self.0 {
            for (label, line) in [label.as_str()].into_iter().chain(std::iter::repeat("")).zip(value.lines()) {
                writeln!(f, "{}", format!("  {}  {line}", style(format!("{label:width$}")).dim()).trim_end())?;
            }
        }
        Ok(())
    }
}

pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(headings).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    let text = table.trim_fmt();
    let (heading, body) = text.split_once('\n').unwrap_or((&text, ""));
    format!("{}\n{body}\n", style(heading).dim())
}

/// A page as a table, with the way to the next.
pub fn page<T, const N: usize>(
    page: &Page<T>,
    if_empty: &str,
    headings: [&str; N],
    row: impl Fn(&T) -> [String; N],
) -> String {
    if page.items.is_empty() {
        return format!("{if_empty}\n");
    }
    let more = page.next.as_ref().map(|cursor| format!("{}\n", style(format!("more with --cursor {cursor}")).dim()));
    table(headings, page.items.iter().map(row)) + &more.unwrap_or_default()
}

/// The commands that a person could type next, each with what it does.
pub fn next(commands: &[(String, &str)]) -> String {
    let width = commands.iter().map(|(command, _)| command.len()).max().unwrap_or(0);
    let line =
        |(command, what): &(String, &str)| format!("  {}  {what}\n", style(format!("reeve {command:width$}")).cyan());
    if commands.is_empty() {
        String::new()
    } else {
        format!("\nNext:\n{}", commands.iter().map(line).collect::<String>())
    }
}

/// A status, in the colour of what it means.
pub fn status(name: &'static str) -> StyledObject<&'static str> {
    match name {
        "done" | "succeeded" | "approved" | "completed" => style(name).green(),
        "queued" | "running" => style(name).cyan(),
        "review" | "pending" | "paused" | "revised" | "awaiting_review" => style(name).yellow(),
        "cancelled" | "superseded" | "rejected" | "stopped" => style(name).dim(),
        _ => style(name).red(),
    }
}

pub fn time(at: Timestamp) -> String {
    at.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string()
}

pub fn ago(at: Timestamp) -> String {
    match Timestamp::now().as_second() - at.as_second() {
        ..60 => "just now".to_owned(),
        seconds @ ..3600 => format!("{} min ago", seconds / 60),
        seconds @ ..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}

pub fn duration(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        _ => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_is_given_nothing_to_obey() {
        assert_eq!(clean("a\x1b]0;x\x07\u{9b}\r\n\tb\rc\u{202e}é"), "a\\u{1b}]0;x\\u{7}\\u{9b}\n\tb\\rc\\u{202e}é");
    }
}
