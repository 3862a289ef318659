//! Which pull requests a background poll looks at closely, so that its requests do not grow with
//! their number.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use reeve_core::id::TaskId;
use reeve_forge::Pull;

/// A job's result or a new conflict leaves a pull request's listing as it was. So each poll also
/// looks at this many whose listing has not changed, in turn.
const QUIET_PULLS_A_POLL: usize = 25;

#[derive(Default)]
pub(super) struct Looks {
    polls: u64,
    /// For each task: the poll that last looked, or 0, and the listing's time and head.
    last: HashMap<TaskId, (u64, (Timestamp, String))>,
}

impl Looks {
    /// The tasks to look at now. Each comes with its pull request, if the forge lists that as open.
    pub fn due<'a>(
        &mut self,
        open: impl Iterator<Item = (&'a TaskId, Option<&'a Pull>)>,
    ) -> HashSet<TaskId> {
        self.polls += 1;
        let mut earlier = std::mem::take(&mut self.last);
        let mut due = HashSet::new();
        let mut quiet = Vec::new();
        for (id, pull) in open {
            let Some(pull) = pull else {
                due.insert(id.clone());
                continue;
            };
            let listing = (pull.updated_at, pull.head.clone());
            let (looked, before) = earlier.remove(id).unwrap_or((0, listing.clone()));
            if before == listing {
                quiet.push((looked, id));
            } else {
                due.insert(id.clone());
            }
            self.last.insert(id.clone(), (looked, listing));
        }
        quiet.sort();
        due.extend(
            quiet
                .into_iter()
                .take(QUIET_PULLS_A_POLL)
                .map(|(_, id)| id.clone()),
        );
        for (_, (looked, _)) in self.last.iter_mut().filter(|(id, _)| due.contains(id)) {
            *looked = self.polls;
        }
        due
    }
}
