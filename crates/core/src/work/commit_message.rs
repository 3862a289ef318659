//! The message of the commit that lands a change.

use crate::knowledge::invocation;
use crate::receipt::Receipt;
use crate::task::TITLE_CHARS;
use crate::text::headline;

/// What an agent writes before the subject that it proposes.
pub const SUBJECT_LABEL: &str = "Subject:";
/// The trailer that names a commit's task.
pub const TASK_TRAILER: &str = "Reeve-Task";

/// Splits an agent's final answer into the subject that it proposes, if any, and the rest.
pub fn split_subject(answer: &str) -> (Option<String>, String) {
    let answer = answer.trim();
    let mut lines: Vec<&str> = answer.lines().collect();
    let labelled = lines.iter().enumerate().find_map(|(at, line)| {
        let line = line.trim_start_matches(['*', '#', '`', ' ']);
        let (label, subject) = line.split_at_checked(SUBJECT_LABEL.len())?;
        let subject = subject.trim_matches(['*', ' ']);
        (label.eq_ignore_ascii_case(SUBJECT_LABEL) && !subject.is_empty()).then_some((at, subject))
    });
    // An answer may be written as a commit message, with no label.
    let unlabelled = match lines[..] {
        [first, "", _, ..]
            if first.chars().count() <= TITLE_CHARS
                && first.contains(' ')
                && !first.starts_with(['#', '*', '-', '`', '{'])
                && !first.ends_with(['.', ':', '!', '?']) =>
        {
            Some((0, first))
        }
        _ => None,
    };
    let Some((at, subject)) = labelled.or(unlabelled) else {
        return (None, answer.to_owned());
    };
    lines.remove(at);
    let rest = lines.join("\n").replace("\n\n\n", "\n\n");
    (Some(headline(subject, 100)), rest.trim().to_owned())
}

/// The subject if the agent proposes none: the task's `title`, unless that only calls a command whose text is `request`.
pub fn plain_subject(title: &str, request: &str) -> String {
    let first_line = headline(request.trim_start_matches(['#', ' ', '\n']), TITLE_CHARS);
    match invocation(title) {
        Some(_) if !first_line.is_empty() => first_line,
        _ => title.to_owned(),
    }
}

/// The whole message for the result of `run`.
pub fn compose(subject: &str, body: &str, run: &Receipt) -> String {
    let trailers = format!(
        "{TASK_TRAILER}: {}\nReeve-Run: {}\nReeve-Agent: {} ({})",
        run.task_id, run.run_id, run.agent, run.model
    );
    paragraphs(&[subject, body, &trailers])
}

/// `message` without the trailers, which a person's own words never replace.
pub fn without_trailers(message: &str) -> &str {
    message
        .trim_end()
        .rsplit_once("\n\n")
        .map_or(message, |(words, _)| words)
}

/// `message` with a person's own words. One line replaces the subject. More lines replace the body too, even if they are blank.
pub fn reworded(message: &str, words: &str) -> String {
    let rest = message.split_once("\n\n").map_or("", |(_, rest)| rest);
    let trailers = rest.trim_end().rsplit("\n\n").next().unwrap_or_default();
    let has_body = words.trim().contains('\n') || words.ends_with("\n\n");
    let (subject, body) = words.trim().split_once('\n').unwrap_or((words, ""));
    paragraphs(&[subject, body, if has_body { trailers } else { rest }])
}

fn paragraphs(parts: &[&str]) -> String {
    let parts: Vec<&str> = parts
        .iter()
        .map(|part| part.trim())
        .filter(|part| !part.is_empty())
        .collect();
    // `git log` would send an agent's escape codes straight to a terminal.
    let is_harmless = |c: &char| !c.is_control() || matches!(c, '\n' | '\t');
    parts
        .join("\n\n")
        .chars()
        .filter(is_harmless)
        .chain(['\n'])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commands_name_is_no_subject() {
        assert_eq!(
            plain_subject("/fix 12", "# Fix issue 12\n\nRead it first."),
            "Fix issue 12"
        );
        assert_eq!(plain_subject("Fix dates", "They are wrong."), "Fix dates");
    }

    #[test]
    fn a_subject_is_taken_where_the_answer_has_one() {
        for (answer, subject, rest) in [
            ("Subject: fix: a\n\nWhy.", Some("fix: a"), "Why."),
            (
                "All pass.\n\n**subject:** Fix `a`\n\nWhy.",
                Some("Fix `a`"),
                "All pass.\n\nWhy.",
            ),
            ("fix(parser): a\n\nWhy.", Some("fix(parser): a"), "Why."),
            ("I have fixed it.\n\nWhy.", None, "I have fixed it.\n\nWhy."),
            ("## What changed\n\nWhy.", None, "## What changed\n\nWhy."),
            ("Subject:", None, "Subject:"),
        ] {
            assert_eq!(
                split_subject(answer),
                (subject.map(str::to_owned), rest.to_owned())
            );
        }
    }

    #[test]
    fn rewording_keeps_the_trailers() {
        let message = "Old\n\nWhy.\n\nReeve-Task: t\n";
        assert_eq!(without_trailers(message), "Old\n\nWhy.");
        assert_eq!(reworded(message, "New\n\n"), "New\n\nReeve-Task: t\n");
        assert_eq!(
            reworded(message, " New\x1b "),
            "New\n\nWhy.\n\nReeve-Task: t\n"
        );
        assert_eq!(
            reworded(message, "New\nMine."),
            "New\n\nMine.\n\nReeve-Task: t\n"
        );
    }
}
