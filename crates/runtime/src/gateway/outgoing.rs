//! A request's body on its way out. It is written anew from what was checked, because a key that
//! is given twice could be read two ways.

use bytes::Bytes;
use serde_json::{Map, Value};
use tokio::task::JoinHandle;

/// The fields that are large, and that a cap never changes.
const BULK: &[&str] = &["messages", "input", "contents", "prompt", "system", "instructions", "tools"];

pub struct Outgoing {
    /// The other fields.
    pub settings: Value,
    /// The bulk is written out while the request waits for the disk.
    bulk: JoinHandle<serde_json::Result<Vec<u8>>>,
}

impl Outgoing {
    /// `bytes` is how long the body was when it came.
    pub fn new(mut body: Value, bytes: usize) -> Self {
        let take = |key: &&str| body.as_object_mut()?.shift_remove_entry(*key);
        let bulk: Map<String, Value> = BULK.iter().filter_map(take).collect();
        let write = move || {
            let mut json = Vec::with_capacity(bytes + 256);
            serde_json::to_writer(&mut json, &bulk).map(|()| json)
        };
        Self { settings: body, bulk: tokio::task::spawn_blocking(write) }
    }

    pub async fn finish(self) -> Option<Bytes> {
        let (mut json, settings) = (self.bulk.await.ok()?.ok()?, self.settings.to_string());
        match (json.as_slice(), settings.as_str()) {
            (b"{}", _) => return Some(settings.into()),
            (_, "{}") => {}
            _ => {
                json.pop();
                json.push(b',');
                json.extend(&settings.as_bytes()[1..]);
            }
        }
        Some(json.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn the_two_halves_make_the_whole() {
        for body in [json!({}), json!({ "a": 1 }), json!({ "input": ["}"] }), json!({ "a": 1, "tools": [], "b": {} })] {
            let sent = Outgoing::new(body.clone(), 0).finish().await.unwrap();
            assert_eq!(serde_json::from_slice::<Value>(&sent).unwrap(), body);
        }
    }
}
