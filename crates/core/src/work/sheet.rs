//! Lists of tasks as people save them: CSV or JSON, from a spreadsheet or a tracker.

mod json;
mod table;
mod terms;

use crate::forge::SourceRow;
use crate::task::{Priority, TITLE_CHARS, Task, validate_text};
use crate::text::{clean, headline};

pub const MAX_ROWS: usize = 1_000_000;
pub const COLUMNS: [&str; 10] = [
    "id",
    "title",
    "status",
    "kind",
    "agent",
    "capability",
    "priority",
    "parent_id",
    "created_at",
    "description",
];

/// The characters that start a spreadsheet formula, and the apostrophe that escapes them.
const FORMULA: [char; 5] = ['=', '+', '-', '@', '\''];

/// The column names that each field may have, in order of preference.
const TITLE: &[&str] = &[
    "title", "summary", "taskname", "cardname", "task", "subject", "name", "text",
];
const DESCRIPTION: &[&str] = &[
    "description",
    "body",
    "details",
    "notes",
    "desc",
    "carddescription",
];
/// Linear gives a priority's name beside its number.
const PRIORITY: &[&str] = &["prioritylabel", "priority"];
/// The name that people know a row by comes before a database's own.
const ID: &[&str] = &[
    "issuekey",
    "key",
    "identifier",
    "number",
    "iid",
    "issueid",
    "taskid",
    "cardid",
    "id",
];
/// GitHub's and GitLab's `url` can be that of the API.
const URL: &[&str] = &[
    "htmlurl",
    "weburl",
    "permalinkurl",
    "shorturl",
    "cardurl",
    "issueurl",
    "url",
];
const FIELDS: [&[&str]; 7] = [
    TITLE,
    DESCRIPTION,
    &["agent"],
    &["capability"],
    PRIORITY,
    ID,
    URL,
];
/// The longest id or URL that is kept.
const MAX_SOURCE_BYTES: usize = 2000;

/// Where in its file a task is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowPosition {
    Line(u64),
    /// The position in a JSON array.
    Item(u64),
}

impl std::fmt::Display for RowPosition {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Line(number) => write!(formatter, "line {number}"),
            Self::Item(number) => write!(formatter, "item {number}"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SheetRow {
    pub place: RowPosition,
    pub text: String,
    pub agent: Option<String>,
    pub capability: Option<String>,
    pub priority: Priority,
    pub source: Option<SourceRow>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Sheet {
    pub rows: Vec<SheetRow>,
    /// The columns and keys that were not read.
    pub ignored: Vec<String>,
    /// How many rows were left out because they are closed.
    pub closed: usize,
}

/// Which columns are read.
struct Columns {
    /// One for each of [`FIELDS`].
    fields: [Option<usize>; 7],
    /// The columns that tell whether a row is closed.
    closing: Vec<usize>,
}

/// A column's name as it is compared: lower case, with only letters and digits.
fn key(name: &str) -> String {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .collect::<String>()
        .to_lowercase()
}

/// Parses a CSV or JSON list of tasks. The error names a line, and what is wrong there.
pub fn read(text: &str) -> Result<Sheet, String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut sheet = Sheet::default();
    if is_json(&text) {
        sheet.read_json(&without_code_fence(text))?;
    } else if !text.trim().is_empty() {
        sheet.read_csv(&text)?;
    }
    if sheet.rows.is_empty() && sheet.closed == 0 {
        Err("it has no tasks".to_owned())
    } else {
        Ok(sheet)
    }
}

/// Whether the text looks like JSON. Leading comments are skipped: they are invalid JSON, but the
/// error should say that, and not complain about CSV columns.
fn is_json(text: &str) -> bool {
    let is_above = |line: &&str| {
        line.is_empty() || ["```", "//", "#"].iter().any(|mark| line.starts_with(mark))
    };
    let mut start = text
        .lines()
        .map(str::trim)
        .skip_while(is_above)
        .flat_map(str::chars)
        .filter(|c| !c.is_whitespace());
    matches!(
        (start.next(), start.next()),
        (Some('{'), _) | (Some('['), Some('{' | ']'))
    )
}

/// Removes the code fence from JSON that was copied from a chat, and keeps the line numbers.
fn without_code_fence(text: String) -> String {
    if !text.trim_start().starts_with("```") {
        return text;
    }
    let lines = text.lines().map(|line| {
        if line.trim_start().starts_with("```") {
            ""
        } else {
            line
        }
    });
    lines.collect::<Vec<_>>().join("\n")
}

impl Sheet {
    fn columns(&mut self, names: &[&str]) -> Result<Columns, String> {
        let keys: Vec<String> = names.iter().map(|name| key(name)).collect();
        let places = FIELDS.map(|field| {
            field
                .iter()
                .find_map(|wanted| keys.iter().position(|key| key == wanted))
        });
        let mut closing = Vec::new();
        for (place, name) in names
            .iter()
            .enumerate()
            .filter(|(place, _)| !places.contains(&Some(*place)))
        {
            if places
                .iter()
                .flatten()
                .any(|taken| keys[*taken] == keys[place])
            {
                return Err(format!("there are two columns called `{}`", name.trim()));
            } else if terms::tells_closed(&keys[place]) {
                closing.push(place);
            } else if !keys[place].is_empty()
                && self.ignored.len() < 100
                && !self.ignored.iter().any(|it| it == name.trim())
            {
                self.ignored.push(name.trim().to_owned());
            }
        }
        Ok(Columns {
            fields: places,
            closing,
        })
    }

    /// Whether a row with these values in its closing columns is left out. If so, it is counted.
    fn skips(&mut self, marks: &[(&str, &str)]) -> Result<bool, String> {
        let is_closed = terms::is_closed(marks)?;
        self.closed += usize::from(is_closed);
        Ok(is_closed)
    }

    fn push(
        &mut self,
        place: RowPosition,
        [title, description, agent, capability, priority, id, url]: [&str; 7],
    ) -> Result<(), String> {
        let title = title.trim();
        let description = description.trim();
        validate_text("title", title).map_err(|problem| problem.message)?;
        let text = match description {
            "" => title.to_owned(),
            _ if headline(description, TITLE_CHARS) == title => description.to_owned(),
            _ => format!("{title}\n\n{description}"),
        };
        validate_text("task", &text).map_err(|problem| problem.message)?;
        let priority = terms::priority(priority)?;
        let given = |name: &str| {
            Some(name.split_whitespace().collect::<Vec<_>>().join("_"))
                .filter(|name| !name.is_empty())
        };
        self.rows.push(SheetRow {
            place,
            text,
            agent: given(agent),
            capability: given(capability),
            priority,
            source: source_of(id, url),
        });
        if self.rows.len() > MAX_ROWS {
            Err("there are more than a million tasks".to_owned())
        } else {
            Ok(())
        }
    }
}

/// A cell such as `n/a` names no row, and many rows could have it.
fn source_of(id: &str, url: &str) -> Option<SourceRow> {
    let kept = |cell: &str| {
        let is_usable = cell.len() <= MAX_SOURCE_BYTES && !cell.contains(char::is_control);
        (is_usable && cell.contains(char::is_alphanumeric)).then(|| cell.to_owned())
    };
    let is_web_address = |url: &String| {
        ["https://", "http://"]
            .iter()
            .any(|scheme| url.starts_with(scheme))
    };
    let source = SourceRow {
        id: kept(id.trim().trim_start_matches('#')),
        url: kept(url.trim()).filter(is_web_address),
    };
    (source != SourceRow::default()).then_some(source)
}

/// A task's cells, in the order of [`COLUMNS`]. They are escaped so that a spreadsheet sees no
/// formula and a terminal no control sequence.
pub fn cells(task: &Task) -> [String; 10] {
    let description = Some(task.description.trim())
        .filter(|text| *text != task.title)
        .unwrap_or_default();
    let parent = task.parent_id.as_ref().map_or("", |id| id.as_str());
    let created_at = format!("{:.0}", task.created_at);
    [
        task.id.as_str(),
        &task.title,
        task.status.as_str(),
        task.kind.as_str(),
        &task.agent,
        &task.capability,
        task.priority.as_str(),
        parent,
        &created_at,
        description,
    ]
    .map(|cell| {
        if cell.starts_with(FORMULA) {
            format!("'{}", clean(cell))
        } else {
            clean(cell)
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::id::Entropy;

    fn texts(file: &str) -> Vec<(String, Option<String>)> {
        read(file)
            .unwrap()
            .rows
            .into_iter()
            .map(|row| (row.text, row.agent))
            .collect()
    }

    #[test]
    fn every_way_to_save_a_list_reads_the_same() {
        let clean =
            texts("title,agent,description\n\"Fix it, now\",sales,\"Two\nlines\"\nCafé,,\n");
        assert_eq!(
            clean,
            [
                (
                    "Fix it, now\n\nTwo\nlines".to_owned(),
                    Some("sales".to_owned())
                ),
                ("Café".to_owned(), None)
            ]
        );
        for file in [
            "sep=;\r\nTitle;Agent;Description\r\nFix it, now;sales;\"Two\r\nlines\"\r\n;;\r\nCafé;;\r\n",
            "Task\t\t\n\t\t\n TITLE \tagent\tNotes\nFix it, now\t sales \t\"Two\nlines\"\nCafé",
            "Issue key,Summary,Status,Description,Agent\rA-1,\"Fix it, now\",Open,\"Two\rlines\",sales,,\r\rA-2,Café",
            "\n{\"Title\":\"Fix it, now\",\"agent\":\"sales\",\"body\":\"Two\\nlines\"}\n\n{\"title\":\"Café\",\"agent\":null}",
            "```csv\ntitle,agent,notes\n\"Fix it, now\",sales,\"Two\nlines\"\nCafé\n```\n",
            "```json\n[{\"title\":\"Fix it, now\",\"agent\":\"sales\",\"body\":\"Two\\nlines\"},{\"title\":\"Café\"}]\n```\n",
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
            (
                "title,agent\n\nok\n\nFix it, now,sales\n",
                "line 5: it has more cells",
            ),
            (
                "title,agent\n\"Fix it\nNext,sales\n",
                "line 2: a quote is never closed",
            ),
            ("title,agent\n,sales\n", "line 2: the title is empty"),
            ("title,priority\na,P7\n", "line 2: unknown priority `P7`"),
            ("title,Title\na,b\n", "two columns called `Title`"),
            ("Fix it\nShip it\n", "a column called `title`"),
            ("title\n", "no tasks"),
            ("[]", "no tasks"),
            (
                "// Backlog\n{\"title\":\"a\"}",
                "it is not JSON: expected value at line 1",
            ),
            (
                "Issue,Type\nFix it,Task\nShip it,Bug\n",
                "could be `Issue, Type` or `Fix it, Task`",
            ),
            (
                "Title,Owner\nFix it,Al\nSummary,Notes\nLast,Cy\n",
                "the header could be",
            ),
            (
                "title,notes\n\"Fix it,one\nShip it,two\n\"Save\" fails,three\n",
                "line 2: a cell that starts with a quote",
            ),
            (
                "title\n5\" disks\n\"Save\" fails\n",
                "line 3: a cell that starts with a quote",
            ),
            (
                "[\n{\"title\":\"a\"},\n{\"title\":5},\n{}\n]",
                "item 2: `title` must be a string",
            ),
            (
                "{\"title\":\"a\"}\n{\"title\":5}\n",
                "line 2: `title` must be a string",
            ),
            ("{\"title\":\"a\"}\n{\"title\":\n", "it is not JSON"),
        ] {
            assert!(
                read(file).unwrap_err().contains(why),
                "{file:?}: {:?}",
                read(file)
            );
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
            prop_assert!(read(&file).ok().is_none_or(|sheet| sheet.rows.len() + sheet.closed > 0));
        }
    }
}
