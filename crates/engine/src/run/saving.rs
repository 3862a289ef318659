//! A run whose document is saved in the repository. The agent only answers. reeve writes the files,
//! and from there on they are a change like any other.

use std::io;
use std::path::Path;

use reeve_core::artifact::{Concern, ConcernKind};
use reeve_core::commit_message;
use reeve_core::destination::Destination;
use reeve_core::open_web::Material;
use reeve_core::patch;
use reeve_core::problem::{Code, Problem};
use reeve_core::profile::Operation;
use reeve_core::receipt::Denial;
use reeve_repo::{Collected, Collector, is_plain_way};

use super::diff::{Change, Prepared, Start};
use super::document::empty_sandbox;
use super::prompt::Earlier;
use super::work::Work;
use crate::Result;
use crate::closing::product::Product;
use crate::workdir::collect;

/// Writes `content` to `path` below `top`, or removes that file. No link is followed.
fn put(top: &Path, path: &str, content: Option<&[u8]>) -> io::Result<()> {
    let file = top.join(path);
    if !is_plain_way(top, path.as_ref()) || file.is_symlink() {
        return Err(io::Error::other("its path has a link in it"));
    }
    match content {
        Some(content) => std::fs::create_dir_all(file.parent().unwrap_or(top))
            .and_then(|()| std::fs::write(file, content)),
        None if file.exists() => std::fs::remove_file(file),
        None => Ok(()),
    }
}

/// What stands where `destination` would go in the checkout at `top`, if anything does.
fn obstacle(top: &Path, destination: &Destination) -> Option<String> {
    let path = Path::new(destination.path.trim_end_matches('/'));
    path.ancestors().find_map(|name| {
        let found = top.join(name).symlink_metadata().ok()?;
        let must_be_folder = destination.is_folder() || name != path;
        let what = match found.is_dir() {
            _ if found.is_symlink() => "a link",
            true if !must_be_folder => "a folder",
            false if must_be_folder => "a file",
            _ => return None,
        };
        Some(format!("{} is {what}", name.display()))
    })
}

impl Work<'_> {
    /// Has the agent write its document, and returns the change that saves it. If there can be none,
    /// the document is the result.
    pub(super) async fn write_and_save(
        &mut self,
        prepared: &Prepared<'_>,
        start: &mut Start,
        destination: &Destination,
    ) -> Result<Option<Change>> {
        let Prepared { shop, workdir, .. } = prepared;
        if self.task.options.save.is_some()
            && let Some(why) = obstacle(&workdir.checkout().work(), destination)
        {
            let message = format!(
                "the document cannot be saved as {}, since {why}",
                destination.path
            );
            return Err(Problem::new(Code::InvalidInput, message)
                .hint("choose another path; a folder's ends in `/`"));
        }
        let mut earlier = Earlier {
            answer: self.saved_text.clone(),
            ..Earlier::default()
        };
        if earlier.answer.is_empty() {
            earlier.answer = self.earlier_answer().await?;
        }
        let sandbox = if self.dispatch.sees(Material::Repository) {
            earlier.failures = std::mem::take(&mut start.earlier.failures);
            earlier.setbacks = std::mem::take(&mut start.earlier.setbacks);
            workdir
                .agent_sandbox(self.has_shell())?
                .with_read_only_workspace()
        } else {
            empty_sandbox(shop.host)
        };
        let earlier_change = self.product.take();
        let written = self.write_document(sandbox, earlier).await;
        let text = match &self.product {
            Some(Product::Document(text)) if written.is_ok() && !self.has_escalated() => {
                self.cx.secrets().redacted(text)
            }
            _ => {
                self.product = earlier_change.or(self.product.take());
                return written.map(|()| None);
            }
        };
        let has_earlier_files = earlier_change.is_some() || start.earlier.has_changes;
        let files = match destination.files(&text) {
            Ok(files) => files,
            // The earlier files stand, and the card says what this answer lacks.
            Err(_) if has_earlier_files => Vec::new(),
            Err(why) => return Ok(self.not_saved(destination, &why)),
        };

        let (mut collected, faults) = self.write_files(prepared, &start.base, &files).await?;
        if let Some(why) = faults.first().filter(|_| !has_earlier_files) {
            return Ok(self.not_saved(destination, why));
        }
        let misses = faults
            .iter()
            .map(|why| format!("a file is not saved, since {why}"));
        self.receipt.contract_misses.extend(misses);
        if collected.paths.is_empty() {
            return Ok(self.not_saved(destination, "it is there already"));
        }

        let patch = String::from_utf8_lossy(&collected.patch).into_owned();
        let replaced: Vec<String> = patch::parse(&patch)
            .into_iter()
            .filter(|file| !file.is_new)
            .map(|file| file.path)
            .collect();
        collected
            .concerns
            .retain(|concern| concern.kind != ConcernKind::ReplacedFile);
        if self.task.options.save.is_none() {
            collected
                .concerns
                .extend(replaced.iter().map(|path| Concern {
                    kind: ConcernKind::ReplacedFile,
                    path: path.clone(),
                    message: format!("the document replaces {path}"),
                }));
        }
        let verb = if replaced.is_empty() { "Add" } else { "Update" };
        let reason = match destination.remark(&text) {
            "" => format!("Written for the task \"{}\".", self.task.title),
            remark => remark.to_owned(),
        };
        let message = commit_message::compose(
            &format!("{verb} {}", destination.path),
            &reason,
            &self.receipt,
        );
        let change = Change {
            collected,
            reason,
            message,
            only_answer: None,
        };
        self.saved_text = text;
        self.product = Some(change.clone().into_product());
        Ok(Some(change))
    }

    /// Writes `files` into the checkout. Returns its change, and why any of them is not in that.
    async fn write_files(
        &self,
        Prepared { shop, workdir, .. }: &Prepared<'_>,
        base: &str,
        files: &[(String, String)],
    ) -> Result<(Collected, Vec<String>)> {
        let (top, profile) = (workdir.checkout().work(), &self.dispatch.profile);
        let at_base = async |path: &str| shop.repository.file_at(base, path, u64::MAX).await;
        let (mut written, mut faults) = (Vec::new(), Vec::new());
        for (path, text) in files {
            let verdict = profile.check(Operation::Modify, path);
            if !verdict.allowed() {
                faults.push(format!("{path} may not be written: {verdict}"));
                continue;
            }
            let content = if text.is_empty() {
                at_base(path).await?
            } else {
                Some(text.clone().into())
            };
            match put(&top, path, content.as_deref()) {
                Ok(()) => written.extend(content.map(|_| path)),
                Err(error) => faults.push(format!("{path} cannot be written: {error}")),
            }
        }
        let collector = Collector::of(&workdir.checkout(), shop.host);
        let collected = collect::collect(
            self.cx,
            &self.receipt,
            collector,
            profile,
            &shop.supervision.cancel,
        )
        .await?;
        let refusal =
            |denial: &Denial| format!("{} may not be written: {}", denial.subject, denial.reason);
        faults.extend(collected.refused.iter().map(refusal));
        for path in written {
            if !collected.paths.contains(path) && at_base(path).await?.is_none() {
                faults.push(format!("git ignores {path}"));
            }
        }
        Ok((collected, faults))
    }

    fn not_saved(&mut self, destination: &Destination, why: &str) -> Option<Change> {
        let miss = format!(
            "the document is not saved as {}, since {why}",
            destination.path
        );
        self.receipt.contract_misses.push(miss);
        None
    }
}
