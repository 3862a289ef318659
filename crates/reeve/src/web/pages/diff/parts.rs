//! The parts of a patch that a page fetches later: a file's lines, the lines around them, and images.

use axum::http::header;
use axum::response::{Html, IntoResponse, Response};
use maud::{Markup, html};
use reeve_core::artifact::Artifact;
use reeve_core::patch::{self, FileDiff, Line, LineKind};
use reeve_core::problem::{Code, Problem};
use reeve_core::text::clean;
use reeve_engine::report::review;
use reeve_engine::work::lookup;
use serde::Deserialize;

use super::rows::Gap;
use super::{Showing, Viewer};
use crate::Result;
use crate::web::refusal::Refusal;
use crate::web::request::RequestContext;

/// How many lines one press adds at each end of a gap.
const CONTEXT_LINES: usize = 20;

/// An image is an agent's work. Opened by itself, an SVG must run no script and load nothing.
const IMAGE_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; sandbox";

#[derive(Deserialize)]
struct PartQuery {
    /// The file's place in the patch.
    file: usize,
    #[serde(default)]
    start: usize,
    #[serde(default)]
    before: u8,
    #[serde(default)]
    old: u32,
    #[serde(default)]
    new: u32,
    length: Option<u32>,
}

/// The patch that a request is about.
struct Loaded {
    artifact: Artifact,
    showing: Showing,
    query: PartQuery,
    patch: String,
}

fn missing(what: &str) -> Problem {
    Problem::new(Code::NotFound, format!("{what} is not to be had"))
}

impl Loaded {
    async fn of(request: &RequestContext) -> Result<Self> {
        let showing: Showing = request.query()?;
        let (artifact, content) = lookup::artifact(&request.cx, &request.id).await?;
        let patch = match &showing.since {
            Some(earlier) => review::difference(&request.cx, earlier, &artifact, &content)
                .await?
                .ok_or_else(|| missing("that comparison"))?,
            None => String::from_utf8_lossy(&content).into_owned(),
        };
        Ok(Self {
            artifact,
            showing,
            query: request.query()?,
            patch,
        })
    }

    fn file(&self) -> Result<FileDiff<'_>> {
        patch::parse(&self.patch)
            .into_iter()
            .nth(self.query.file)
            .ok_or_else(|| missing("that file"))
    }

    fn viewer<'a>(&'a self, request: &'a RequestContext) -> Viewer<'a> {
        Viewer {
            request,
            artifact: &self.artifact,
            showing: self.showing.clone(),
        }
    }

    /// The whole of `file`, before or after the change.
    async fn content(
        &self,
        request: &RequestContext,
        file: &FileDiff<'_>,
        is_before: bool,
    ) -> Result<Vec<u8>> {
        let commits = self
            .artifact
            .commits
            .as_ref()
            .ok_or_else(|| missing("that file"))?;
        let (commit, path) = if is_before {
            (
                &commits.base,
                file.renamed_from.as_ref().unwrap_or(&file.path),
            )
        } else {
            (&commits.result, &file.path)
        };
        let content = review::file_of(&request.cx, &self.artifact, commit, path).await?;
        content.ok_or_else(|| {
            Problem::new(
                Code::NotFound,
                "the file is over 20 MiB, or is no longer in the repository",
            )
        })
    }
}

type Answer = std::result::Result<Response, Refusal>;

fn fragment(markup: Markup) -> Answer {
    Ok(Html(clean(&markup.into_string())).into_response())
}

pub async fn lines(request: RequestContext) -> Answer {
    let loaded = Loaded::of(&request).await?;
    let (viewer, file) = (loaded.viewer(&request), loaded.file()?);
    fragment(match loaded.query.start {
        0 => viewer.body(loaded.query.file, &file),
        start => viewer.table(viewer.rows_from(loaded.query.file, &file, start)),
    })
}

/// The lines of a gap that touch a change, with what remains of the gap between them.
pub async fn context(request: RequestContext) -> Answer {
    if !request.may_write() {
        return Err(Problem::new(
            Code::Forbidden,
            "a viewer is not shown the repository's files",
        )
        .into());
    }
    let loaded = Loaded::of(&request).await?;
    let (viewer, file) = (loaded.viewer(&request), loaded.file()?);
    let PartQuery {
        old, new, length, ..
    } = loaded.query;
    let content = loaded.content(&request, &file, false).await?;
    let text = String::from_utf8_lossy(&content);
    let in_gap = text
        .split_terminator('\n')
        .skip(new.saturating_sub(1) as usize)
        .take(length.unwrap_or(u32::MAX) as usize);
    let line = |(text, offset): (_, u32)| Line {
        kind: LineKind::Context,
        old: old.saturating_add(offset),
        new: new.saturating_add(offset),
        text,
    };
    let lines: Vec<Line<'_>> = in_gap.zip(0..).map(line).collect();

    let top = if new > 1 { CONTEXT_LINES } else { 0 };
    let bottom = if length.is_some() { CONTEXT_LINES } else { 0 };
    if lines.len() <= top + bottom {
        return fragment(viewer.table(viewer.context(&file, &lines)));
    }
    let rest = Gap {
        old: lines[top].old,
        new: lines[top].new,
        length: length.map(|_| (lines.len() - top - bottom) as u32),
    };
    fragment(viewer.table(html! {
        (viewer.context(&file, &lines[..top]))
        (viewer.gap(loaded.query.file, &file, rest, ""))
        (viewer.context(&file, &lines[lines.len() - bottom..]))
    }))
}

pub(super) fn image_type(path: &str) -> Option<&'static str> {
    Some(match path.rsplit_once('.')?.1.to_lowercase().as_str() {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "avif" => "image/avif",
        "ico" => "image/x-icon",
        "svg" => "image/svg+xml",
        _ => return None,
    })
}

pub async fn image(request: RequestContext) -> Answer {
    let loaded = Loaded::of(&request).await?;
    let file = loaded.file()?;
    let content_type = image_type(&file.path).ok_or_else(|| missing("an image of that file"))?;
    let content = loaded
        .content(&request, &file, loaded.query.before == 1)
        .await?;
    Ok((
        [
            (header::CONTENT_TYPE, content_type),
            (header::CONTENT_SECURITY_POLICY, IMAGE_POLICY),
        ],
        content,
    )
        .into_response())
}
