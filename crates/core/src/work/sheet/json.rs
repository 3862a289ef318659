//! Reads tasks from JSON: one object per line, an array, or a tracker's export that wraps its list
//! in an object.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::{Map, Value};

use super::{RowPosition, Sheet, TITLE, key};
use crate::text::some_of;

type Object = Map<String, Value>;

/// The keys that exports keep their tasks under.
const LISTS: &[&str] = &[
    "cards", "issues", "items", "tasks", "tickets", "stories", "nodes", "edges", "results",
    "records", "data",
];
/// The keys that one item keeps its fields under: Jira's, GraphQL's, and that of GitHub's projects.
const INNER: &[&str] = &["fields", "node", "content"];

impl Sheet {
    pub(super) fn read_json(&mut self, text: &str) -> Result<(), String> {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        let mut line = 1;
        let mut counted = 0;
        while let Some(value) = values.next() {
            let value = value.map_err(|error| format!("it is not JSON: {error}"))?;
            let is_whole_file = counted == 0 && text[values.byte_offset()..].trim().is_empty();
            line += text[counted..values.byte_offset()].matches('\n').count() as u64;
            counted = values.byte_offset();
            match &value {
                Value::Array(items) => self.read_items(items, &HashMap::new())?,
                Value::Object(object) => match wrapped_list(object, is_whole_file)? {
                    Some(items) => self.read_items(items, &board_lists(object))?,
                    None => self.read_item(RowPosition::Line(line), &value, &HashMap::new())?,
                },
                _ => return Err(format!("line {line}: it is no JSON object")),
            }
        }
        Ok(())
    }

    fn read_items(&mut self, items: &[Value], lists: &HashMap<&str, &str>) -> Result<(), String> {
        for (number, item) in (1..).zip(items) {
            self.read_item(RowPosition::Item(number), item, lists)?;
        }
        Ok(())
    }

    fn read_item(
        &mut self,
        place: RowPosition,
        item: &Value,
        lists: &HashMap<&str, &str>,
    ) -> Result<(), String> {
        let object = item
            .as_object()
            .ok_or_else(|| format!("{place}: it is no JSON object"))?;
        self.read_object(place, object, lists)
            .map_err(|why| format!("{place}: {why}"))
    }

    fn read_object(
        &mut self,
        place: RowPosition,
        object: &Object,
        lists: &HashMap<&str, &str>,
    ) -> Result<(), String> {
        if object.get("cards").is_some_and(Value::is_array) {
            return Err(
                "it is a board or a list with `cards` of its own; import one board at a time"
                    .to_owned(),
            );
        }
        let (names, values): (Vec<&str>, Vec<&Value>) = fields(object).into_iter().unzip();
        let columns = self.columns(&names)?;
        if columns.fields[0].is_none() {
            return Err(format!(
                "it has no `title`; its keys are {}",
                some_of(&names)
            ));
        }
        let mut marks: Vec<(&str, Cow<'_, str>)> = Vec::new();
        for column in columns.closing {
            marks.extend(
                labels(values[column])
                    .into_iter()
                    .map(|label| (names[column], label)),
            );
        }
        let list = object.get("idList").and_then(|id| lists.get(id.as_str()?));
        marks.extend(list.map(|list| ("list", Cow::from(*list))));
        let marks: Vec<(&str, &str)> = marks
            .iter()
            .map(|(name, label)| (*name, label.as_ref()))
            .collect();
        let is_closed = self.skips(&marks)?;
        if is_closed {
            return Ok(());
        }

        let cell = |column: Option<usize>, read: fn(&Value) -> Option<Cow<'_, str>>| match column {
            Some(column) if !values[column].is_null() => {
                read(values[column]).ok_or_else(|| format!("`{}` must be a string", names[column]))
            }
            _ => Ok(Cow::from("")),
        };
        let [title, description, agent, capability, priority, id, url] = columns.fields;
        let scalar = |column: Option<usize>| match column.map(|column| values[column]) {
            Some(Value::String(text)) => Cow::from(text),
            Some(Value::Number(number)) => Cow::from(number.to_string()),
            _ => Cow::from(""),
        };
        let cells = [
            cell(title, string)?,
            cell(description, rich_text)?,
            cell(agent, string)?,
            cell(capability, string)?,
            cell(priority, |value| labels(value).into_iter().next())?,
            scalar(id),
            scalar(url),
        ];
        self.push(place, cells.each_ref().map(AsRef::as_ref))
    }
}

/// An item's own fields, followed by those of its nested [`INNER`] objects.
fn fields(object: &Object) -> Vec<(&str, &Value)> {
    let is_inner = |name: &str, value: &Value| INNER.contains(&name) && value.is_object();
    let (inner, own): (Vec<_>, Vec<_>) = object
        .iter()
        .partition(|(name, value)| is_inner(name, value));
    let inner = inner
        .into_iter()
        .filter_map(|(_, value)| value.as_object())
        .flatten();
    let further = inner.filter(|(name, _)| !object.contains_key(*name));
    own.into_iter()
        .chain(further)
        .map(|(name, value)| (name.as_str(), value))
        .collect()
}

fn has_any_key(object: &Object, wanted: &[&str]) -> bool {
    fields(object)
        .iter()
        .any(|(name, _)| wanted.contains(&key(name).as_str()))
}

/// The list of tasks that `object` wraps, or `None` if it is a task itself.
fn wrapped_list(object: &Object, is_whole_file: bool) -> Result<Option<&[Value]>, String> {
    if let Some(Value::Array(cards)) = object.get("cards") {
        return Ok(Some(cards));
    }
    let has_name = has_any_key(object, TITLE);
    if has_name && !is_whole_file {
        return Ok(None);
    }
    let (known, mut others): (Vec<_>, Vec<_>) = lists_in(object)
        .into_iter()
        .partition(|(name, _)| LISTS.contains(&key(name).as_str()));
    let has_title = has_any_key(object, &TITLE[..2]);
    // A task has lists too, such as its labels, whose items have only names.
    let holds_tasks = |item: &Object| has_any_key(item, &TITLE[..2]) || has_any_key(item, LISTS);
    others.retain(|(_, items)| {
        items
            .iter()
            .filter_map(Value::as_object)
            .any(|item| !has_name || holds_tasks(item))
    });
    let is_known = !known.is_empty();
    let mut lists = if is_known { known } else { others };
    if has_title || lists.iter().any(|(_, items)| !items.is_empty()) {
        lists.retain(|(_, items)| !items.is_empty());
    }
    match lists[..] {
        [] => Ok(None),
        [(name, _)] if has_title || (has_name && !is_known) => Err(format!(
            "it could be one task, or the list in `{name}`; save only that list, or put the task between [ and ]"
        )),
        [(_, items)] => Ok(Some(items)),
        _ => {
            let names: Vec<String> = lists.iter().map(|(name, _)| format!("`{name}`")).collect();
            Err(format!(
                "the tasks could be in any of {}; save only that list",
                some_of(&names)
            ))
        }
    }
}

/// The arrays of objects in `object` and in the objects within it, each with its key.
fn lists_in(object: &Object) -> Vec<(&str, &[Value])> {
    // Lists nested in an object that has a title belong to that object, as an issue's labels do.
    let looks_deeper = !has_any_key(object, TITLE);
    let mut lists = Vec::new();
    for (name, value) in object {
        match value {
            Value::Array(items) if items.iter().all(Value::is_object) => {
                lists.push((name.as_str(), &items[..]))
            }
            Value::Object(inner) if looks_deeper || LISTS.contains(&key(name).as_str()) => {
                lists.extend(lists_in(inner))
            }
            _ => {}
        }
    }
    lists
}

/// The status that each list of a Trello board gives its cards, by the list's id.
fn board_lists(board: &Object) -> HashMap<&str, &str> {
    let lists = board
        .get("lists")
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    let statuses = lists.filter_map(|list| {
        let status = if list["closed"] == true {
            "archived"
        } else {
            list["name"].as_str()?
        };
        Some((list["id"].as_str()?, status))
    });
    statuses.collect()
}

fn string(value: &Value) -> Option<Cow<'_, str>> {
    value.as_str().map(Cow::from)
}

/// What a status or a priority is called. Jira and Linear give an object with a name, and a
/// status's category.
fn labels(value: &Value) -> Vec<Cow<'_, str>> {
    match value {
        Value::String(text) => vec![text.into()],
        Value::Bool(_) | Value::Number(_) => vec![value.to_string().into()],
        Value::Object(_) => [
            &value["name"],
            &value["type"],
            &value["statusCategory"]["key"],
        ]
        .into_iter()
        .filter_map(string)
        .collect(),
        Value::Null | Value::Array(_) => Vec::new(),
    }
}

/// A string, or the text of a document in Atlassian's format, which is how Jira gives a
/// description.
fn rich_text(value: &Value) -> Option<Cow<'_, str>> {
    if value["type"] != "doc" {
        return string(value);
    }
    let mut text = String::new();
    write_node(value, &mut text);
    Some(text.into())
}

fn write_node(node: &Value, text: &mut String) {
    if node["type"] == "listItem" {
        text.push_str("- ");
    }
    // A mention or an emoji keeps its text in its attributes, and a card keeps its URL there.
    let own = [&node["text"], &node["attrs"]["text"], &node["attrs"]["url"]]
        .into_iter()
        .find_map(Value::as_str);
    text.push_str(own.unwrap_or_default());
    let links = node["marks"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|mark| mark["attrs"]["href"].as_str());
    for link in links.filter(|link| Some(*link) != own) {
        text.push_str(&format!(" ({link})"));
    }
    for part in node["content"].as_array().into_iter().flatten() {
        write_node(part, text);
    }
    if node["type"] == "hardBreak" || (node["content"].is_array() && !text.ends_with('\n')) {
        text.push('\n');
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::sheet::read;
    use crate::task::Priority;

    /// Each export has one open task, of high priority if it has any, and the rest are closed.
    #[track_caller]
    fn assert_one_open(export: Value, closed: usize, priority: Priority) {
        let sheet = read(&format!("{export:#}")).unwrap();
        let rows: Vec<_> = sheet
            .rows
            .iter()
            .map(|row| (row.text.as_str(), row.priority))
            .collect();
        assert_eq!(
            (rows, sheet.closed),
            (vec![("Fix it\n\nSoon", priority)], closed)
        );
    }

    #[test]
    fn a_trello_board_gives_its_open_cards() {
        let card = |list, closed| json!({ "name": "Fix it", "desc": "Soon", "idList": list, "closed": closed });
        let lists = json!([
            { "id": "a", "name": "To do", "closed": false },
            { "id": "b", "name": "Done 🎉", "closed": false },
            { "id": "c", "name": "Ideas", "closed": true },
        ]);
        let cards = [
            card("a", false),
            card("a", true),
            card("b", false),
            card("c", false),
        ];
        assert_one_open(
            json!({ "name": "Board", "lists": lists, "cards": cards }),
            3,
            Priority::Normal,
        );
    }

    #[test]
    fn jira_linear_asana_and_github_give_their_open_items() {
        let paragraph =
            json!({ "type": "paragraph", "content": [{ "type": "text", "text": "Soon" }] });
        let issue = |name, category| {
            json!({ "key": "A-1", "fields": {
                "summary": "Fix it", "description": { "type": "doc", "content": [paragraph] },
                "priority": { "name": "High" }, "status": { "name": name, "statusCategory": { "key": category } },
            } })
        };
        assert_one_open(
            json!({ "total": 2, "issues": [issue("New", "new"), issue("Live", "done")] }),
            1,
            Priority::High,
        );

        let node = |kind| {
            json!({
                "title": "Fix it", "description": "Soon", "priority": 2, "priorityLabel": "High",
                "state": { "name": "Ours", "type": kind }, "labels": { "nodes": [{ "name": "bug" }] },
            })
        };
        let nodes = [node("started"), node("completed"), node("canceled")];
        assert_one_open(
            json!({ "data": { "issues": { "nodes": nodes } } }),
            2,
            Priority::High,
        );

        let task = |completed| json!({ "name": "Fix it", "notes": "Soon", "completed": completed });
        assert_one_open(
            json!({ "data": [task(true), task(false)] }),
            1,
            Priority::Normal,
        );

        let issue = |state| json!({ "title": "Fix it", "body": "Soon", "state": state, "labels": [{ "name": "bug" }] });
        assert_one_open(json!([issue("OPEN"), issue("CLOSED")]), 1, Priority::Normal);
        assert_one_open(issue("open"), 0, Priority::Normal);
        let edges = json!({ "edges": [{ "node": issue("OPEN") }] });
        assert_one_open(
            json!({ "data": { "repository": { "name": "r", "issues": edges } } }),
            0,
            Priority::Normal,
        );
    }

    #[test]
    fn a_wrapper_that_is_unclear_is_refused() {
        let one = json!([{ "title": "Fix it" }]);
        for (export, why) in [
            (
                json!({ "title": "Launch", "tasks": one }),
                "one task, or the list in `tasks`",
            ),
            (
                json!({ "name": "Board", "columns": [{ "name": "To do", "cards": one }] }),
                "the list in `columns`",
            ),
            (
                json!({ "bugs": one, "chores": one }),
                "any of `bugs`, `chores`",
            ),
            (
                json!([{ "name": "Board", "cards": one }]),
                "item 1: it is a board",
            ),
            (json!({ "name": "Board", "cards": [] }), "no tasks"),
            (json!({ "name": "Project", "tasks": [] }), "no tasks"),
            (
                json!({ "issues": [{ "id": 1 }] }),
                "item 1: it has no `title`",
            ),
            (
                json!([{ "title": "Fix it", "priority": 2 }]),
                "item 1: the priority `2` is ambiguous",
            ),
        ] {
            let refusal = read(&export.to_string()).unwrap_err();
            assert!(refusal.contains(why), "{export}: {refusal}");
        }
    }
}
