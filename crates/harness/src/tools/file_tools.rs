//! The file and process tools. Each call is a process in the run's sandbox, so a path or a symlink
//! can lead only where a shell there could go.

use std::time::Duration;

use reeve_core::allowlist::Tool;
use reeve_core::problem::{Code, Problem};
use reeve_core::text::count;
use reeve_gateway::{Supervision, ToolSpec};
use reeve_sandbox::{SandboxSpec, Streams};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;

use super::web;
use crate::{Finished, lines, run_command};

const MAX_FILE_BYTES: u64 = 8 << 20;
const FILE_TIMEOUT: Duration = Duration::from_secs(60);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(600);

const READ: &str = r#"exec cat -- "$1""#;
const WRITE: &str = r#"mkdir -p -- "$(dirname -- "$1")" && exec cat > "$1""#;
const DELETE: &str = r#"exec rm -- "$1""#;
/// The agent may have written git's settings, so none of them may start a program.
const LOG: &str = r#"GIT_NO_LAZY_FETCH=1 git --no-pager -c core.fsmonitor=false -c safe.directory='*' log --no-ext-diff \
    --no-textconv --no-show-signature --no-color --date=iso --format='%h %ad %an%n%w(0,4,4)%B' "$@" > "${TMPDIR:-/tmp}/log" &&
    head -c 65536 "${TMPDIR:-/tmp}/log""#;
const USUAL_COMMITS: u64 = 30;
const MAX_COMMITS: u64 = 500;
/// grep also fails when it finds nothing, or meets a file that the profile hides, so the script
/// validates the pattern separately first.
const SEARCH: &str = r#"ls -d -- "$1" > /dev/null || exit
    grep -E -e "$2" /dev/null; [ $? -lt 2 ] || exit 2
    if [ -n "$2" ]; then grep -rnIsE --exclude-dir=.git -e "$2" -- "$1"
    else find "$1" -name .git -prune -o -type f -print
    fi | head -c 65536"#;

pub fn file_tool_spec(tool: Tool) -> ToolSpec {
    let path = ("path", "string", "Relative to the workspace");
    let spec = |read_only, description, arguments: &[_]| {
        ToolSpec::new(tool.as_str(), read_only, description, arguments)
    };
    match tool {
        Tool::FsRead => spec(
            true,
            "Read a text file.",
            &[path, ("line", "integer?", "The first line to read, from 1")],
        ),
        Tool::FsSearch => spec(
            true,
            "Find the lines that match a pattern. With no pattern, list the files.",
            &[
                ("pattern", "string?", "An extended regular expression"),
                ("path", "string?", "The folder or file to look in"),
            ],
        ),
        Tool::FsLog => spec(
            true,
            "Show the git log, newest first, with the files that each commit changed.",
            &[
                ("since", "string?", "A date, or such as `1 week ago`"),
                (
                    "path",
                    "string?",
                    "Only the commits that touch this file or folder",
                ),
                ("from", "string?", "The commit or tag to start from"),
                ("limit", "integer?", "The most commits; 30 unless set"),
                ("patch", "boolean?", "Whether to show each commit's diff"),
            ],
        ),
        Tool::FsWrite => spec(
            false,
            "Write a whole file, making its folders.",
            &[path, ("content", "string", "The new text")],
        ),
        Tool::FsEdit => spec(
            false,
            "Replace one piece of a file.",
            &[
                path,
                ("old", "string", "Text that is in the file exactly once"),
                ("new", "string", "What to put in its place"),
            ],
        ),
        Tool::FsDelete => spec(false, "Delete a file.", &[path]),
        Tool::ProcSpawn => spec(
            false,
            "Run a line of shell in the workspace. Its processes, and what it puts in /tmp, end with it.",
            &[("command", "string", "For /bin/sh")],
        ),
        Tool::ProcCompute => spec(
            true,
            "Run a line of shell, as to compute on a CSV with awk or python3. It starts in the workspace, which it can only \
             read, and has no network. What it writes in $SCRATCH stays for your next call.",
            &[("command", "string", "For /bin/sh")],
        ),
        Tool::WebFetch => spec(
            true,
            "Fetch a page as text. Cite only pages that you have fetched.",
            &[
                ("url", "string", "An http or https URL"),
                ("offset", "integer?", "Where to go on in a long page"),
            ],
        ),
    }
}

pub async fn call(
    tool: Tool,
    arguments: &Value,
    sandbox: &SandboxSpec,
    supervision: &Supervision,
) -> Result<String, Problem> {
    let text = |name: &str| {
        let given = arguments[name]
            .as_str()
            .filter(|text| name == "content" || !text.contains('\0'));
        given.ok_or_else(|| {
            Problem::new(
                Code::InvalidInput,
                format!("the argument `{name}` must be a string"),
            )
        })
    };
    match tool {
        Tool::FsRead => {
            let file = script(sandbox, READ, &[text("path")?], "").await?;
            let skipped = arguments["line"].as_u64().unwrap_or(1).saturating_sub(1) as usize;
            Ok(String::from_utf8_lossy(&file)
                .split_inclusive('\n')
                .skip(skipped)
                .collect())
        }
        Tool::FsSearch => {
            let path = text("path").unwrap_or(".");
            let path = if path.starts_with(['/', '.']) {
                path.to_owned()
            } else {
                format!("./{path}")
            };
            let found = script(
                sandbox,
                SEARCH,
                &[&path, text("pattern").unwrap_or_default()],
                "",
            )
            .await?;
            Ok(if found.is_empty() {
                "Nothing was found.".to_owned()
            } else {
                String::from_utf8_lossy(&found).into_owned()
            })
        }
        Tool::FsLog => {
            let limit = arguments["limit"]
                .as_u64()
                .unwrap_or(USUAL_COMMITS)
                .min(MAX_COMMITS);
            let detail = if arguments["patch"] == true {
                "--patch"
            } else {
                "--stat"
            };
            let mut args = vec![format!("--max-count={limit}"), detail.to_owned()];
            args.extend(text("since").map(|since| format!("--since={since}")));
            args.extend(
                ["--end-of-options", text("from").unwrap_or("HEAD"), "--"].map(str::to_owned),
            );
            args.extend(text("path").map(str::to_owned));
            let args: Vec<&str> = args.iter().map(String::as_str).collect();
            let log = script(&sandbox.clone().with_read_only_workspace(), LOG, &args, "").await?;
            Ok(if log.is_empty() {
                "No commit was found.".to_owned()
            } else {
                String::from_utf8_lossy(&log).into_owned()
            })
        }
        Tool::FsWrite => script(sandbox, WRITE, &[text("path")?], text("content")?)
            .await
            .map(|_| "Written.".to_owned()),
        Tool::FsEdit => {
            let path = text("path")?;
            let old = text("old")?;
            let new = text("new")?;
            let file = String::from_utf8(script(sandbox, READ, &[path], "").await?)
                .map_err(|_| failed("the file is not UTF-8 text"))?;
            script(sandbox, WRITE, &[path], &edited(&file, old, new)?)
                .await
                .map(|_| "Edited.".to_owned())
        }
        Tool::FsDelete => script(sandbox, DELETE, &[text("path")?], "")
            .await
            .map(|_| "Deleted.".to_owned()),
        Tool::ProcSpawn | Tool::ProcCompute => {
            let deadline = supervision.deadline.min(Instant::now() + COMMAND_TIMEOUT);
            let mut supervision = Supervision {
                deadline,
                ..supervision.clone()
            };
            let mut sandbox = sandbox.clone();
            if tool == Tool::ProcCompute {
                supervision.egress = [].into();
                sandbox = sandbox.with_read_only_workspace();
            }
            let Finished { exit_code, output } =
                run_command(sandbox, text("command")?, &supervision).await?;
            Ok(match exit_code {
                Some(code) => format!("{output}\n[exit status {code}]"),
                None => format!("{output}\n[it ran out of time]"),
            })
        }
        Tool::WebFetch => {
            web::fetch(
                text("url")?,
                arguments["offset"].as_u64().unwrap_or(0) as usize,
                supervision,
            )
            .await
        }
    }
}

/// `file` with `old` replaced by `new`. A model writes LF line endings, which are converted to the
/// file's own.
fn edited(file: &str, old: &str, new: &str) -> Result<String, Problem> {
    let with_crlf = |text: &str| text.replace("\r\n", "\n").replace('\n', "\r\n");
    let old_with_crlf = with_crlf(old);
    let old = if file.contains(&old_with_crlf) {
        &old_with_crlf
    } else {
        old
    };
    let starts: Vec<usize> = file.match_indices(old).map(|(start, _)| start).collect();
    let [start] = starts[..] else {
        return Err(failed(&format!(
            "`old` is in the file {}, and must be there once",
            count(starts.len(), "time")
        )));
    };
    // Use the ending of the line on which the edit begins. If that is the last line and has none,
    // use the previous line's.
    let line_end = file[start..]
        .find('\n')
        .map(|end| start + end)
        .or_else(|| file.rfind('\n'));
    let new = if line_end.is_some_and(|end| file[..end].ends_with('\r')) {
        with_crlf(new)
    } else {
        new.to_owned()
    };
    Ok(file.replacen(old, &new, 1))
}

/// Runs one of this file's scripts. Text from the agent is passed as arguments and input, never as
/// code.
async fn script(
    sandbox: &SandboxSpec,
    code: &str,
    args: &[&str],
    input: &str,
) -> Result<Vec<u8>, Problem> {
    let mut process = sandbox
        .clone()
        .args(["/bin/sh", "-c", code, "sh"])
        .args(args)
        .spawn(Streams::Piped)
        .await?;
    let stdin = process.stdin.take();
    let stdout = process.stdout.take();
    let stderr = process.stderr.take();
    let mut output = Vec::new();
    let talk = async {
        let feed = async { stdin?.write_all(input.as_bytes()).await.ok() };
        let read = async {
            stdout?
                .take(MAX_FILE_BYTES + 1)
                .read_to_end(&mut output)
                .await
                .ok()
        };
        let (_, _, stderr_tail) = tokio::join!(feed, read, lines::tail(stderr, 2 << 10));
        (stderr_tail, process.wait().await)
    };
    let (stderr_tail, status) = tokio::time::timeout(FILE_TIMEOUT, talk)
        .await
        .map_err(|_| failed("it ran out of time"))?;
    match status? {
        _ if output.len() as u64 > MAX_FILE_BYTES => Err(failed("it is larger than 8 MiB")),
        0 => Ok(output),
        _ => Err(failed(stderr_tail.trim())),
    }
}

pub fn failed(why: &str) -> Problem {
    Problem::new(Code::ToolFailed, why)
}

#[cfg(test)]
mod tests {
    use super::edited;

    #[test]
    fn an_edit_keeps_the_files_line_ends() {
        assert_eq!(
            edited("a\r\nb\r\nc\r\n", "a\nb", "x\ny").unwrap(),
            "x\r\ny\r\nc\r\n"
        );
        assert_eq!(edited("a\r\nb", "b", "x\ny").unwrap(), "a\r\nx\r\ny");
        assert_eq!(edited("a\r\nb\r\n", "\nb", "\nx").unwrap(), "a\r\nx\r\n");
        assert_eq!(
            edited("a\r\nb\nc\n", "b\nc", "x\ny").unwrap(),
            "a\r\nx\ny\n"
        );
    }
}
