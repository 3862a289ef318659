//! Changes the operator's `config.toml`, and keeps its comments and its layout.

use std::fs::File;

use reeve_core::problem::{Code, Problem};
use toml_edit::{Array, DocumentMut, Item, RawString, Table, TableLike};

use crate::context::config::{self, Config, read_text};
use crate::context::credential::replace;
use crate::{Context, Result};

/// Writes the file only if it is still valid after `change`.
pub(super) fn edit(cx: &Context, change: impl FnOnce(&mut Table) -> Result<()>) -> Result<()> {
    let file = cx.home.config();
    let lock_file = file.with_extension("lock");
    let _lock = File::create(&lock_file)
        .and_then(|lock| lock.lock().map(|()| lock))
        .map_err(|error| Problem::io("write", &lock_file, error))?;
    let name = file.display().to_string();
    let before = if file.exists() {
        read_text(&file)?
    } else {
        String::new()
    };
    config::parse::<Config>(&name, &before)?;
    let mut document: DocumentMut = before
        .parse()
        .map_err(|_| Problem::new(Code::InvalidFile, format!("{name} cannot be edited")))?;
    change(document.as_table_mut())?;
    hide_empty_tables(document.get_mut("agents"));
    let after = document.to_string();
    config::parse::<Config>(&name, &after)?;
    replace(&file, &after)
}

/// Leaves out the headings of tables that have lost their last grant, unless one has a comment.
fn hide_empty_tables(item: Option<&mut Item>) {
    let Some(table) = item.and_then(Item::as_table_mut) else {
        return;
    };
    let is_comment = |text: Option<&RawString>| {
        text.and_then(RawString::as_str)
            .is_some_and(|text| text.contains('#'))
    };
    if !is_comment(table.decor().prefix()) && !is_comment(table.decor().suffix()) {
        table.set_implicit(true);
    }
    for (_, inner) in table.iter_mut() {
        hide_empty_tables(Some(inner));
    }
}

/// The table in `parent` whose key `is_it`. If there is none, one is made under `key`.
pub(super) fn section<'a>(
    parent: &'a mut dyn TableLike,
    key: &str,
    is_it: impl Fn(&str) -> bool,
) -> Result<&'a mut dyn TableLike> {
    let key = parent
        .iter()
        .map(|(own, _)| own)
        .find(|own| is_it(own))
        .unwrap_or(key)
        .to_owned();
    if !parent.contains_key(&key) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(&key, Item::Table(table));
    }
    let section = parent.get_mut(&key).and_then(Item::as_table_like_mut);
    section.ok_or_else(|| {
        Problem::new(
            Code::InvalidFile,
            format!("`{key}` in config.toml is no table"),
        )
    })
}

/// The tables in `parent`, with their keys.
pub(super) fn sections(parent: Option<&mut Item>) -> Vec<(String, &mut dyn TableLike)> {
    let all = parent
        .and_then(Item::as_table_like_mut)
        .into_iter()
        .flat_map(TableLike::iter_mut);
    all.filter_map(|(key, item)| Some((key.get().to_owned(), item.as_table_like_mut()?)))
        .collect()
}

/// The strings under `key`, which has one or a list.
pub(super) fn list(table: &dyn TableLike, key: &str) -> Vec<String> {
    let Some(item) = table.get(key) else {
        return Vec::new();
    };
    let many = item
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|value| value.as_str());
    many.chain(item.as_str()).map(str::to_owned).collect()
}

/// An empty list removes `key`.
pub(super) fn set_list(table: &mut dyn TableLike, key: &str, values: &[String]) {
    if list(table, key) == values {
        return;
    }
    let new = toml_edit::value(Array::from_iter(values));
    match table.get_mut(key) {
        _ if values.is_empty() => drop(table.remove(key)),
        // This keeps the comment above it.
        Some(old) => *old = new,
        None => drop(table.insert(key, new)),
    }
}
