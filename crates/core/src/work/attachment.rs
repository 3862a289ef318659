//! A file that comes with a task: an image, a PDF or text.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::audit::sha256;
use crate::problem::{Code, Problem};
use crate::profile::Profile;

pub const MAX_ATTACHMENTS: usize = 10;
/// For all of a task's attachments together. In base64 they then fit into one request to any provider.
pub const MAX_ATTACHED_BYTES: usize = 10 << 20;
/// Anthropic takes 5 MB of base64 for an image.
const MAX_IMAGE_BYTES: usize = 7 << 19;
const MAX_NAME_CHARS: usize = 60;

const IMAGES: &[&str] = &["image/png", "image/jpeg", "image/webp", "image/gif"];
const PDF: &str = "application/pdf";
const TEXT: &str = "text/plain";

named_enum! {
    pub enum AttachmentKind as "kind of attachment" {
        Image = "image",
        Pdf = "pdf",
        Text = "text",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    /// Unique in its task, and safe as a file's name.
    pub name: String,
    pub kind: AttachmentKind,
    pub media_type: String,
    pub bytes: u64,
    pub sha256: String,
    /// For a PDF.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pages: Option<u64>,
    /// It is stored apart, so this is empty until it is loaded.
    #[serde(skip)]
    pub content: Arc<[u8]>,
}

/// A file as a person gives it.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
pub struct Upload {
    pub name: String,
    /// In base64.
    #[serde(deserialize_with = "from_base64")]
    #[schemars(with = "String")]
    pub content: Vec<u8>,
    /// Where a file of this machine really is: from the repository's top, or else by its name alone.
    #[serde(skip)]
    pub source: Option<String>,
}

fn from_base64<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Vec<u8>, D::Error> {
    let mut text = String::deserialize(input)?.into_bytes();
    // The `base64` command wraps its lines.
    text.retain(|byte| !byte.is_ascii_whitespace());
    STANDARD
        .decode(text)
        .map_err(|_| serde::de::Error::custom("expected base64"))
}

impl Attachment {
    pub fn base64(&self) -> String {
        STANDARD.encode(&self.content)
    }

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64())
    }
}

/// Checks `uploads`, and tells each one's kind from its content. Text passes through `redact`. A file
/// that `profile` would hide if it lay in the workspace is refused.
pub fn accept(
    uploads: Vec<Upload>,
    profile: &Profile,
    redact: impl Fn(&str) -> String,
) -> Result<Vec<Attachment>, Problem> {
    let total: usize = uploads.iter().map(|upload| upload.content.len()).sum();
    if uploads.len() > MAX_ATTACHMENTS || total > MAX_ATTACHED_BYTES {
        let message = format!("a task may have {MAX_ATTACHMENTS} attachments, of 10 MiB together");
        return Err(Problem::new(Code::InvalidInput, message)
            .hint("put larger files in the workspace, and name them"));
    }
    let mut accepted: Vec<Attachment> = Vec::new();
    for Upload {
        name,
        mut content,
        source,
    } in uploads
    {
        let own_name = name.rsplit(['/', '\\']).next().unwrap_or_default();
        if profile.hides(source.as_deref().unwrap_or(own_name), &content) {
            let message = format!(
                "the attachment {own_name:?} is a file that is hidden from agents, since it may hold secrets"
            );
            return Err(Problem::new(Code::InvalidInput, message)
                .hint("attach a copy without them, under another name"));
        }
        let mut name = file_name(own_name);
        let refused =
            |why: &str| Problem::new(Code::InvalidInput, format!("the attachment {name} {why}"));
        let known = infer::get(&content)
            .filter(|known| IMAGES.contains(&known.mime_type()) || known.mime_type() == PDF);
        let kind = match known {
            _ if content.is_empty() => return Err(refused("is empty")),
            Some(known) if known.mime_type() == PDF => AttachmentKind::Pdf,
            Some(_) if content.len() > MAX_IMAGE_BYTES => {
                return Err(
                    refused("is larger than 3.5 MiB").hint("scale it down, or save it as a JPEG")
                );
            }
            Some(_) => AttachmentKind::Image,
            None => match encoding_rs::UTF_8.decode(&content) {
                (text, _, false) if !text.contains('\0') => {
                    content = redact(&text).into_bytes();
                    AttachmentKind::Text
                }
                _ => {
                    return Err(refused("is no PNG, JPEG, WebP, GIF, PDF or UTF-8 text")
                        .hint("save it as one of those; in Excel, that is \"CSV UTF-8\""));
                }
            },
        };
        let unreadable = || {
            refused("cannot be read as a PDF")
                .hint("if it has a password or is damaged, print it to a new PDF")
        };
        let pages = (kind == AttachmentKind::Pdf)
            .then(|| pages_of(&content).ok_or_else(unreadable))
            .transpose()?;
        // Some agents go by the extension.
        if let Some(extension) = known.map(|known| known.extension())
            && !name
                .to_lowercase()
                .replace(".jpeg", ".jpg")
                .ends_with(&format!(".{extension}"))
        {
            name = format!("{name}.{extension}");
        }
        while accepted
            .iter()
            .any(|other| other.name.eq_ignore_ascii_case(&name))
        {
            name = format!("{}-{name}", accepted.len() + 1);
        }
        accepted.push(Attachment {
            name,
            kind,
            media_type: known.map_or(TEXT, |known| known.mime_type()).to_owned(),
            bytes: content.len() as u64,
            sha256: sha256(&content),
            pages,
            content: content.into(),
        });
    }
    Ok(accepted)
}

fn pages_of(pdf: &[u8]) -> Option<u64> {
    let pdf = hayro_syntax::Pdf::new(pdf.to_vec()).ok()?;
    Some(pdf.pages().len() as u64).filter(|pages| *pages > 0)
}

/// The end of `typed`, without what a shell or a command line would read as more.
fn file_name(typed: &str) -> String {
    let plain = |c: char| {
        if c.is_alphanumeric() || ".-".contains(c) {
            c
        } else {
            '_'
        }
    };
    let skipped = typed.chars().count().saturating_sub(MAX_NAME_CHARS);
    let name: String = typed.chars().skip(skipped).map(plain).collect();
    match name.trim_start_matches(['.', '-']) {
        "" => "file".to_owned(),
        name => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepted(files: &[(&str, &[u8])]) -> Result<Vec<Attachment>, Problem> {
        let upload = |(name, content): &(&str, &[u8])| Upload {
            name: name.to_string(),
            content: content.to_vec(),
            source: None,
        };
        accept(
            files.iter().map(upload).collect(),
            &crate::profile::tests::profile("./**", "", &[]),
            str::to_owned,
        )
    }

    #[test]
    fn the_content_tells_the_kind_and_names_are_made_safe() {
        let png = b"\x89PNG\r\n\x1a\n";
        let all = accepted(&[
            ("../-a b,c", png),
            ("x/a_b_c.png", png),
            ("..", b"\xff\xfeh\0i\0"),
        ])
        .unwrap();
        let shown: Vec<String> = all
            .iter()
            .map(|one| format!("{} {}", one.name, one.kind))
            .collect();
        assert_eq!(shown, ["a_b_c.png image", "2-a_b_c.png image", "file text"]);
        assert_eq!(&*all[2].content, b"hi");
    }

    #[test]
    fn other_files_are_refused() {
        for content in [&b""[..], b"PK\x03\x04\0\0", b"caf\xe9", b"%PDF-1.4"] {
            assert!(accepted(&[("a", content)]).is_err());
        }
        assert!(accepted(&[("a", &b"a"[..]); 11]).is_err());
    }
}
