//! Lists of tasks as people save them: CSV from a spreadsheet or a tracker, and JSON lines.

use csv::StringRecord;
use serde_json::{Map, Value};

use crate::task::{Priority, TITLE_CHARS, Task, validate_text};
use crate::text::{clean, headline};

pub const MAX_ROWS: usize = 1_000_000;
pub const COLUMNS: [&str; 10] =
    ["id", "title", "status", "kind", "agent", "capability", "priority", "parent_id", "created_at", "description"];

/// How many rows may stand above the header.
const PREAMBLE: usize = 20;
/// A last line that is a row of its own unless a quote was left open.
const END: &str = "\u{4}";
/// What a spreadsheet takes for the start of a formula, and the mark that stops it.
const FORMULA: [char; 5] = ['=', '+', '-', '@', '\''];

/// Each field's names, the best first.
const TITLE: &[&str] = &["title", "summary", "taskname", "cardname", "task", "subject", "name", "text"];
const FIELDS: [&[&str]; 5] =
    [TITLE, &["description", "body", "details", "notes"], &["agent"], &["capability"], &["priority"]];

/// Where in its file a task is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Line(u64),
    /// Of a JSON array.
    Item(u64),
}

impl std::fmt::Display for Place {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Line(number) => write!(formatter, "line {number}"),
            Self::Item(number) => write!(formatter, "item {number}"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    pub place: Place,
    pub text: String,
    pub agent: Option<String>,
    pub capability: Option<String>,
    pub priority: Priority,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Sheet {
    pub rows: Vec<Row>,
    /// The columns and keys that were not read.
    pub ignored: Vec<String>,
}

fn key(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase()
}

/// The error names a line, and what is wrong there.
pub fn read(text: &str) -> Result<Sheet, String> {
    let (text, mut sheet) = (text.replace("\r\n", "\n").replace('\r', "\n"), Sheet::default());
    let start = text.trim_start();
    if start.starts_with('{') || start.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with('{')) {
        sheet.read_json(&text)?;
    } else if !start.is_empty() {
        sheet.read_csv(&text)?;
    }
    if sheet.rows.is_empty() { Err("it has no tasks".to_owned()) } else { Ok(sheet) }
}

impl Sheet {
    /// Where each field is among `names`.
    fn places(&mut self, names: &[&str]) -> Result<[Option<usize>; 5], String> {
        let keys: Vec<String> = names.iter().map(|name| key(name)).collect();
        let places = FIELDS.map(|field| field.iter().find_map(|wanted| keys.iter().position(|key| key == wanted)));
        for (place, name) in names.iter().enumerate().filter(|(place, _)| !places.contains(&Some(*place))) {
            if places.iter().flatten().any(|taken| keys[*taken] == keys[place]) {
                return Err(format!("there are two columns called `{}`", name.trim()));
            } else if !keys[place].is_empty()
                && self.ignored.len() < 100
                && !self.ignored.iter().any(|it| it == name.trim())
            {
                self.ignored.push(name.trim().to_owned());
            }
        }
        Ok(places)
    }

    fn push(
        &mut self,
        place: Place,
        [title, description, agent, capability, priority]: [&str; 5],
    ) -> Result<(), String> {
        let (title, description) = (title.trim(), description.trim());
        validate_text("title", title).map_err(|problem| problem.message)?;
        let text = match description {
            "" => title.to_owned(),
            _ if headline(description, TITLE_CHARS) == title => description.to_owned(),
            _ => format!("{title}\n\n{description}"),
        };
        validate_text("task", &text).map_err(|problem| problem.message)?;
        let priority = match key(priority).as_str() {
            "" | "medium" | "major" | "none" | "nopriority" => Priority::Normal,
            "lowest" | "minor" | "trivial" => Priority::Low,
            "highest" | "critical" | "blocker" => Priority::Urgent,
            _ => priority.parse()?,
        };
        let given =
            |name: &str| Some(name.split_whitespace().collect::<Vec<_>>().join("_")).filter(|name| !name.is_empty());
        self.rows.push(Row { place, text, agent: given(agent), capability: given(capability), priority });
        if self.rows.len() > MAX_ROWS { Err("there are more than a million tasks".to_owned()) } else { Ok(()) }
    }

    fn read_json(&mut self, text: &str) -> Result<(), String> {
        let (mut values, mut line, mut counted) = (serde_json::Deserializer::from_str(text).into_iter::<Value>(), 1, 0);
        while let Some(value) = values.next() {
            let value = value.map_err(|error| format!("it is not JSON: {error}"))?;
            line += text[counted..values.byte_offset()].matches('\n').count() as u64;
            counted = values.byte_offset();
            let (objects, is_list) = match value {
                Value::Array(objects) => (objects, true),
                // As `task export --json` prints them.
                Value::Object(page)
                    if page.get("items").is_some_and(Value::is_array) && !page.contains_key("title") =>
                {
                    (page["items"].as_array().cloned().unwrap_or_default(), true)
                }
                one => (vec![one], false),
            };
            for (number, object) in (1..).zip(&objects) {
                let place = if is_list { Place::Item(number) } else { Place::Line(line) };
                let read = object
                    .as_object()
                    .ok_or("it is no JSON object".to_owned())
                    .and_then(|it| self.read_object(place, it));
                read.map_err(|why| format!("{place}: {why}"))?;
            }
        }
        Ok(())
    }

    fn read_object(&mut self, at: Place, object: &Map<String, Value>) -> Result<(), String> {
        let (names, values): (Vec<&str>, Vec<&Value>) =
            object.iter().map(|(name, value)| (name.as_str(), value)).unzip();
        let mut cells = [""; 5];
        for (cell, place) in cells.iter_mut().zip(self.places(&names)?) {
            if let Some(place) = place.filter(|place| !values[*place].is_null()) {
                *cell = values[place].as_str().ok_or_else(|| format!("`{}` must be a string", names[place]))?;
            }
        }
        self.push(at, cells)
    }

    fn read_csv(&mut self, text: &str) -> Result<(), String> {
        let text = format!("{text}\n{END}");
        let records = |separator: u8| {
            let mut reader = csv::ReaderBuilder::new();
            reader
                .has_headers(false)
                .flexible(true)
                .delimiter(separator)
                .from_reader(text.as_bytes())
                .into_records()
                .flatten()
        };
        // Of the rows that could be the header, it is the first that names the most fields.
        let headers = [b',', b';', b'\t', b'|'].into_iter().flat_map(|separator| {
            records(separator).take(PREAMBLE).enumerate().filter_map(move |(place, row)| {
                let named = FIELDS.iter().filter(|field| names(&row, field)).count();
                names(&row, TITLE).then_some(((named, std::cmp::Reverse(place), row.len()), separator, row))
            })
        });
        let ((named, above, _), separator, header) =
            headers.max_by_key(|(rank, ..)| *rank).ok_or("no row at its top has a column called `title`")?;
        // A cell such as "Task" in a row of data looks like a header too.
        let filled = |row: &StringRecord| row.iter().filter(|cell| !cell.trim().is_empty()).count();
        let is_weak = named == 1 && !names(&header, &TITLE[..2]);
        let is_rival = |row: &StringRecord| filled(row) >= filled(&header).max(2) && (is_weak || names(row, TITLE));
        if let Some(rival) = records(separator).take(above.0).find(is_rival) {
            let [one, other] = [rival, header].map(|row| headline(&row.iter().collect::<Vec<_>>().join(", "), 60));
            return Err(format!(
                "the header could be `{one}` or `{other}`; put it first, with a column called `title`"
            ));
        }
        let places = self.places(&header.iter().collect::<Vec<_>>()).map_err(|why| format!("in the header, {why}"))?;
        // With one column, nothing separates: a comma is part of the title.
        let separator = if header.len() == 1 { 0 } else { separator };
        let mut rows = records(separator).skip(above.0 + 1).peekable();
        while let Some(row) = rows.next() {
            // The reader gives the line where it began to look, which may be a blank one.
            let start = row.position().map_or((0, 0), |at| (at.line(), at.byte() as usize));
            let line = start.0 + text.as_bytes()[start.1..].iter().take_while(|byte| **byte == b'\n').count() as u64;
            let is_blank = |cell: &str| cell.trim().is_empty();
            let read = match rows.peek() {
                None if row.get(0) == Some(END) => Ok(()),
                None => Err("a quote is never closed".to_owned()),
                _ if has_stray_quote(text[start.1..].trim_start_matches('\n'), separator.into()) => {
                    Err("a cell that starts with a quote must end with it; put quotes round the cell, and double those inside".to_owned())
                }
                // A table that was copied from a chat ends with its code fence.
                _ if row.iter().all(is_blank) || row == header || row.as_slice().trim() == "```" => Ok(()),
                _ if !row.iter().skip(header.len()).all(is_blank) => Err(format!(
                    "it has more cells than the header; put quotes round a cell that has {:?} in it",
                    separator as char
                )),
                _ => self.push(Place::Line(line), places.map(|place| place.and_then(|place| row.get(place)).map_or("", unguarded))),
            };
            read.map_err(|why| format!("line {line}: {why}"))?;
        }
        Ok(())
    }
}

fn names(row: &StringRecord, field: &[&str]) -> bool {
    row.iter().any(|cell| field.contains(&key(cell).as_str()))
}

/// Whether, in the row that `rest` begins with, text follows a closing quote. The reader would
/// let that pass, having dropped the quotes, or taken in other rows as far as some later quote.
fn has_stray_quote(mut rest: &str, separator: char) -> bool {
    loop {
        let is_quoted = rest.starts_with('"');
        // A doubled quote reads as one quoted part after another.
        while let Some((_, after)) = rest.strip_prefix('"').and_then(|inside| inside.split_once('"')) {
            rest = after;
        }
        let (tail, next) = rest.split_at(rest.find([separator, '\n']).unwrap_or(rest.len()));
        match next.strip_prefix(separator) {
            _ if is_quoted && !tail.trim().is_empty() => return true,
            Some(next) => rest = next,
            None => return false,
        }
    }
}

fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA)).unwrap_or(cell)
}

/// A task under [`COLUMNS`]. No cell is a formula to a spreadsheet, or a command to a terminal.
pub fn cells(task: &Task) -> [String; 10] {
    let description = Some(task.description.trim()).filter(|text| *text != task.title).unwrap_or_default();
    let (parent, created_at) =
        (task.parent_id.as_ref().map_or("", |id| id.as_str()), format!("{:.0}", task.created_at));
    let (status, kind, priority) = (task.status.as_str(), task.kind.as_str(), task.priority.as_str());
    [
        task.id.as_str(),
        &task.title,
        status,
        kind,
        &task.agent,
        &task.capability,
        priority,
        parent,
        &created_at,
        description,
    ]
    .map(|cell| if cell.starts_with(FORMULA) { format!("'{}", clean(cell)) } else { clean(cell) })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::id::Entropy;

    fn texts(file: &str) -> Vec<(String, Option<String>)> {
        read(file).unwrap().rows.into_iter().map(|row| (row.text, row.agent)).collect()
    }

    #[test]
    fn every_way_to_save_a_list_reads_the_same() {
        let clean = texts("title,agent,description\n\"Fix it, now\",sales,\"Two\nlines\"\nCafé,,\n");
        assert_eq!(
            clean,
            [("Fix it, now\n\nTwo\nlines".to_owned(), Some("sales".to_owned())), ("Café".to_owned(), None)]
        );
        for file in [
            "sep=;\r\nTitle;Agent;Description\r\nFix it, now;sales;\"Two\r\nlines\"\r\n;;\r\nCafé;;\r\n",
            "Task\t\t\n\t\t\n TITLE \tagent\tNotes\nFix it, now\t sales \t\"Two\nlines\"\nCafé",
            "Issue key,Summary,Status,Description,Agent\rA-1,\"Fix it, now\",Open,\"Two\rlines\",sales,,\r\rA-2,Café",
            "\n{\"Title\":\"Fix it, now\",\"agent\":\"sales\",\"body\":\"Two\\nlines\"}\n\n{\"title\":\"Café\",\"agent\":null}",
            "```csv\ntitle,agent,notes\n\"Fix it, now\",sales,\"Two\nlines\"\nCafé\n```\n",
            "Backlog, Q3, draft\nTitle,Agent,Notes\n\"Fix it, now\",sales,\"Two\nlines\"\nCafé",
            "{\"items\":[{\"title\":\"Fix it, now\",\"agent\":\"sales\",\"body\":\"Two\\nlines\"},{\"title\":\"Café\"}]}",
            "[\n {\"title\":\"Fix it, now\",\"agent\":\"sales\",\"body\":\"Two\\nlines\"},\n {\"title\":\"Café\"}\n]",
        ] {
            assert_eq!(texts(file), clean, "{file:?}");
        }
        assert_eq!(texts("Title\nOne, two; three\n")[0].0, "One, two; three");
    }

    #[test]
    fn what_is_ambiguous_is_named_with_its_line() {
        for (file, why) in [
            ("title,agent\n\nok\n\nFix it, now,sales\n", "line 5: it has more cells"),
            ("title,agent\n\"Fix it\nNext,sales\n", "line 2: a quote is never closed"),
            ("title,agent\n,sales\n", "line 2: the title is empty"),
            ("title,priority\na,P7\n", "line 2: unknown priority `P7`"),
            ("title,Title\na,b\n", "two columns called `Title`"),
            ("Fix it\nShip it\n", "a column called `title`"),
            ("title\n", "no tasks"),
            ("Issue,Type\nFix it,Task\nShip it,Bug\n", "could be `Issue, Type` or `Fix it, Task`"),
            ("Title,Owner\nFix it,Al\nSummary,Notes\nLast,Cy\n", "the header could be"),
            (
                "title,notes\n\"Fix it,one\nShip it,two\n\"Save\" fails,three\n",
                "line 2: a cell that starts with a quote",
            ),
            ("title\n5\" disks\n\"Save\" fails\n", "line 3: a cell that starts with a quote"),
            ("[\n{\"title\":\"a\"},\n{\"title\":5},\n{}\n]", "item 2: `title` must be a string"),
            ("{\"title\":\"a\"}\n{\"title\":5}\n", "line 2: `title` must be a string"),
            ("{\"title\":\"a\"}\n{\"title\":\n", "it is not JSON"),
        ] {
            assert!(read(file).unwrap_err().contains(why), "{file:?}: {:?}", read(file));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn an_export_has_no_formula_and_reads_back(text in "[=+@'a\",;-][=+@'a\",; \n-]{0,90}[a\"]") {
            let row = cells(&Task::new(Entropy(1).into(), text.clone(), jiff::Timestamp::UNIX_EPOCH));
            prop_assert!(row.iter().all(|cell| !cell.trim_start().starts_with(['=', '+', '-', '@'])));
            let mut file = csv::Writer::from_writer(Vec::new());
            file.write_record(COLUMNS).and_then(|()| file.write_record(row)).unwrap();
            prop_assert_eq!(&texts(str::from_utf8(&file.into_inner().unwrap()).unwrap())[0].0, &text);
        }

        #[test]
        fn no_file_panics(file in "(title|[\\[{},;\"\t\r\n:é\u{4}\0]|\"title\"){0,30}") {
            prop_assert!(read(&file).ok().is_none_or(|sheet| !sheet.rows.is_empty()));
        }
    }
}
