//! The branch and the description of a new pull request.

use pulldown_cmark::{Event, Parser, Tag};

use super::{fenced, inert};
use crate::money::Usd;
use crate::proof::Finding;
use crate::receipt::Receipt;
use crate::task::Task;
use crate::text::{count, headline};

/// Where the forges look for a template, in lower case. They ignore the case of the name.
pub const TEMPLATE_FILES: &[&str] = &[
    ".github/pull_request_template.md",
    ".gitea/pull_request_template.md",
    ".forgejo/pull_request_template.md",
    ".gitlab/merge_request_templates/default.md",
    "pull_request_template.md",
    "docs/pull_request_template.md",
];

const BRANCH_WORDS: usize = 6;

/// As in `reeve/42-fix-the-leap-year-3k9x2m`. It ends in the run's id, so only the push of that
/// run's result can have made the branch.
pub fn branch_name(task: &Task, run: &Receipt) -> String {
    let title = task.title.to_ascii_lowercase();
    let words = title
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .take(BRANCH_WORDS)
        .map(|word| format!("{word:.16}"));
    let number = task.issue.as_ref().map(|issue| issue.number.to_string());
    let parts: Vec<String> = number
        .into_iter()
        .chain(words)
        .chain([format!("{:.6}", run.run_id.as_str())])
        .collect();
    format!("reeve/{}", parts.join("-"))
}

pub struct Description<'a> {
    pub task: &'a Task,
    pub run: &'a Receipt,
    /// The agent's own words.
    pub reason: &'a str,
    pub cost: Usd,
}

/// A part of a description, and the words that a template's heading for it may have.
struct Part {
    heading: &'static str,
    signs: &'static [&'static str],
    text: String,
}

impl Description<'_> {
    /// Puts each part under the heading that `template` has for it, or else above the template.
    /// The template's own text stays, and no box is ticked.
    pub fn in_template(&self, template: &str) -> String {
        let mut headings = headings_of(template);
        let mut above = Vec::new();
        let mut placed = Vec::new();
        for part in self.parts() {
            let fits = |(title, _): &(String, usize)| {
                let mut words = title.split(|c: char| !c.is_alphabetic());
                !title.contains("type of")
                    && words.any(|word| part.signs.iter().any(|sign| word.starts_with(sign)))
            };
            match headings.iter().position(fits) {
                Some(index) => placed.push((headings.remove(index).1, part.text)),
                None => above.push(part),
            }
        }
        placed.sort();
        let mut filled = template.to_owned();
        for (offset, text) in placed.iter().rev() {
            filled.insert_str(*offset, &format!("\n\n{text}\n\n"));
        }
        let own = above.iter().map(|part| match part.heading {
            "" => part.text.clone(),
            heading => format!("## {heading}\n\n{}", part.text),
        });
        let mut sections: Vec<String> = own.collect();
        sections.push(filled);
        sections.join("\n\n").trim().to_owned()
    }

    fn parts(&self) -> Vec<Part> {
        let closing = self.task.issue.as_ref().map(|issue| Part {
            heading: "",
            signs: &["issue", "ticket"],
            text: format!("Closes #{}", issue.number),
        });
        let proof = Part {
            heading: "Proof",
            signs: &["test", "verif", "validat", "proof"],
            text: self
                .proof()
                .iter()
                .map(|line| format!("- {line}"))
                .collect::<Vec<_>>()
                .join("\n"),
        };
        let reason = Part {
            heading: "Why",
            signs: &[
                "summar",
                "descri",
                "what",
                "why",
                "motivation",
                "overview",
                "purpose",
                "change",
            ],
            text: fenced(self.reason),
        };
        let reason = (!self.reason.trim().is_empty()).then_some(reason);
        closing.into_iter().chain(reason).chain([proof]).collect()
    }

    /// What reeve has seen for itself, and what the work has cost.
    pub fn proof(&self) -> Vec<String> {
        let Receipt {
            check,
            proof,
            repairs,
            ..
        } = self.run;
        let mut lines = vec![match check {
            None => "No check was run.".to_owned(),
            Some(check) => {
                let repaired = match *repairs {
                    0 => String::new(),
                    repairs => format!(", after {}", count(repairs as usize, "repair")),
                };
                format!(
                    "The check {} {}{repaired}.",
                    code(&check.command),
                    Finding::of(check.passed)
                )
            }
        }];
        lines.extend(
            self.run
                .failed_hook()
                .map(|hook| format!("The {} hook failed.", code(&hook.name))),
        );
        for (finding, what) in [
            (
                proof.tests_without_change,
                "Its tests, without the rest of the change",
            ),
            (proof.original_tests, "The tests as they were before"),
            (proof.check_at_base, "The check, without the change"),
        ] {
            lines.extend(finding.map(|finding| format!("{what}: {finding}.")));
        }
        lines.push(format!(
            "Made by reeve with {}. Task `{}` has cost {} so far.",
            code(&self.run.model),
            self.task.id,
            self.cost
        ));
        lines
    }
}

fn code(text: &str) -> String {
    format!("`{}`", inert(&headline(text, 200)).replace('`', "'"))
}

/// Each heading's text in lower case, and the offset of its end.
fn headings_of(markdown: &str) -> Vec<(String, usize)> {
    Parser::new(markdown)
        .into_offset_iter()
        .filter(|(event, _)| matches!(event, Event::Start(Tag::Heading { .. })))
        .map(|(_, range)| {
            let text = markdown[range.clone()].trim_end();
            (text.to_lowercase(), range.start + text.len())
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::forge::IssueLink;
    use crate::id::Entropy;

    fn described(template: &str) -> (String, String) {
        let issue = IssueLink {
            url: String::new(),
            number: 42,
            repository: String::new(),
        };
        let text = "Fix the café's ../leap-year bug, now and for ever".to_owned();
        let task = Task {
            issue: Some(issue),
            ..Task::new(Entropy(1).into(), text, Timestamp::UNIX_EPOCH)
        };
        let run = Receipt::open(Entropy(0).into(), &task, Timestamp::UNIX_EPOCH);
        let description = Description {
            task: &task,
            run: &run,
            reason: "It was wrong.",
            cost: Usd::ZERO,
        };
        let words = description.in_template(template);
        let lines: Vec<&str> = words
            .lines()
            .filter(|line| !line.is_empty() && !line.contains("Made by"))
            .collect();
        (branch_name(&task, &run), lines.join("|"))
    }

    #[test]
    fn without_a_template_it_has_its_own_headings() {
        let (branch, description) = described("");
        assert_eq!(branch, "reeve/42-fix-the-caf-s-leap-year-000000");
        assert_eq!(
            description,
            "Closes #42|## Why|```text| It was wrong.|```|## Proof|- No check was run."
        );
    }

    #[test]
    fn each_part_goes_under_the_templates_heading() {
        let template = "<!--\n# Summary\n-->\r\n### Type of change\r\n- [ ] Fix\r\n\r\nWhat it does\r\n---\r\nSay it.\r\n## How was it tested?";
        assert_eq!(
            described(template).1,
            "Closes #42|<!--|# Summary|-->|### Type of change|- [ ] Fix|What it does|---|```text| It was wrong.|```|Say it.\
             |## How was it tested?|- No check was run."
        );
    }
}
