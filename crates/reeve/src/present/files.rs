//! What a file's lines do not show of its change.

use bytesize::ByteSize;
use reeve_core::patch::{Encoded, FileDiff};

/// Its mode, its line ends and, for a binary file, its size.
pub fn remarks(file: &FileDiff<'_>) -> Vec<String> {
    let size = |bytes| ByteSize(bytes).display().si();
    let binary = match file.binary[..] {
        [] => None,
        [_, Encoded::Whole(old)] if file.is_deleted => Some(format!("binary, {}", size(old))),
        [Encoded::Whole(new), Encoded::Whole(old)] if !file.is_new => {
            Some(format!("binary, from {} to {}", size(old), size(new)))
        }
        [Encoded::Whole(new), ..] => Some(format!("binary, {}", size(new))),
        [Encoded::Delta(changed), ..] => {
            Some(format!("binary, with about {} changed", size(changed)))
        }
    };
    let others = [file.mode_change(), file.line_end_change()]
        .into_iter()
        .flatten();
    binary
        .into_iter()
        .chain(others.map(str::to_owned))
        .collect()
}
