//! The tags on disk. A shelf is one file of entries: a NUL, a content hash, and a tag a line.
//!
//! It can be deleted at any time. Two processes that write at once lose only each other's effort.

use std::collections::{HashMap, HashSet};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use reeve_core::problem::Problem;

use super::files::{self, Source};
use super::{Graph, tags};
use crate::Result;

/// How many entries of other trees and of earlier edits a shelf may have, beyond the tree's own number.
const SPARE_ENTRIES: usize = 1000;

#[derive(Debug, Clone, Copy)]
pub enum Shelf {
    Definitions,
    References,
}

impl Shelf {
    fn file(self, graph: &Graph) -> PathBuf {
        graph.cache.join(["definitions-1", "references-1"][self as usize])
    }

    fn read(self, graph: &Graph) -> String {
        std::fs::read_to_string(self.file(graph)).unwrap_or_default()
    }
}

pub fn entries(text: &str) -> HashMap<&str, &str> {
    text.split('\0').filter_map(|entry| entry.split_once('\n')).collect()
}

/// The text of `shelf`, once it has an entry for each of `files`.
pub fn load(graph: &Graph, shelf: Shelf, files: &[Source]) -> Result<String> {
    let text = shelf.read(graph);
    let mut known: HashSet<&str> = entries(&text).into_keys().collect();
    let missing: Vec<&Source> = files.iter().filter(|file| known.insert(&file.hash)).collect();
    if missing.is_empty() {
        return Ok(text);
    }
    let parsed = parse_all(graph, &missing);
    let wanted: HashSet<&str> = files.iter().map(|file| file.hash.as_str()).collect();
    for shelf in [Shelf::Definitions, Shelf::References] {
        let text = shelf.read(graph);
        let mut entries = entries(&text);
        entries.extend(parsed.iter().map(|(hash, tags)| (hash.as_str(), tags[shelf as usize].as_str())));
        if entries.len() > 2 * wanted.len() + SPARE_ENTRIES {
            entries.retain(|hash, _| wanted.contains(hash));
        }
        write(&shelf.file(graph), entries.into_iter().flat_map(|(hash, tags)| ["\0", hash, "\n", tags]))?;
    }
    Ok(shelf.read(graph))
}

/// Each file is hashed again as it is read, since it may have changed after it was listed.
fn parse_all(graph: &Graph, files: &[&Source]) -> Vec<(String, [String; 2])> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut parser = tags::Parser::default();
        let queue = std::iter::from_fn(|| files.get(next.fetch_add(1, Ordering::Relaxed)));
        let parse = |file: &&Source| {
            let (language, content) = (tags::language_of(&file.path)?, files::read(&graph.root, &file.path)?);
            Some((files::hash_of(language, &content), parser.tags(language, &content)))
        };
        queue.filter_map(parse).collect::<Vec<_>>()
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(files.len());
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap_or_default()).collect()
    })
}

/// Replaces `file` in one step.
pub fn write<'a>(file: &Path, mut pieces: impl Iterator<Item = &'a str>) -> Result<()> {
    let folder = file.parent().unwrap_or(file);
    let mut replace = || -> std::io::Result<()> {
        std::fs::create_dir_all(folder)?;
        let mut draft = BufWriter::new(tempfile::NamedTempFile::new_in(folder)?);
        pieces.try_for_each(|piece| draft.write_all(piece.as_bytes()))?;
        draft.into_inner()?.persist(file)?;
        Ok(())
    };
    replace().map_err(|error| Problem::io("write", file, error))
}
