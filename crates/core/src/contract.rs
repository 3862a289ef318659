//! What an artifact must have. A miss earns one repair turn, and is then flagged on the card.

/// What a diff lacks: it needs a change and a stated reason.
pub fn diff_misses(patch: &[u8], answer: &str) -> Vec<String> {
    let mut misses = Vec::new();
    if patch.is_empty() {
        misses.push("no file was changed".to_owned());
    }
    let adds = |marker: &[u8]| patch.split(|byte| *byte == b'\n').any(|line| line.starts_with(marker));
    if adds(b"+<<<<<<< ") && adds(b"+>>>>>>> ") {
        misses.push("the change has conflict markers in it".to_owned());
    }
    if answer.trim().is_empty() {
        misses.push("no reason was given for the change".to_owned());
    }
    misses
}

/// What a document lacks: it needs a heading for each of `sections`.
pub fn document_misses(sections: &[String], answer: &str) -> Vec<String> {
    if answer.trim().is_empty() {
        return vec!["the document is empty".to_owned()];
    }
    let headings = headings(answer);
    sections
        .iter()
        .filter(|section| !headings.iter().any(|heading| heading.contains(&words(section))))
        .map(|section| format!("the section \"{section}\" is missing"))
        .collect()
}

/// The lines that serve as headings: `# Title`, `**Title**`, or a title underlined.
fn headings(markdown: &str) -> Vec<String> {
    let lines: Vec<&str> = markdown.lines().map(str::trim).collect();
    let is_rule = |line: &&str| line.len() >= 3 && line.chars().all(|c| c == '=' || c == '-');
    let mut found = Vec::new();
    for (number, line) in lines.iter().enumerate() {
        if line.starts_with('#') || lines.get(number + 1).is_some_and(is_rule) {
            found.push(words(line));
        } else if let Some((title, _)) = line.strip_prefix("**").and_then(|rest| rest.split_once("**")) {
            found.push(words(title));
        }
    }
    found
}

/// Lower-case words with a space on each side, so that `contains` matches whole words.
fn words(text: &str) -> String {
    let text = text.to_lowercase().replace('&', " and ");
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.fold(" ".to_owned(), |all, word| all + word + " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headings_count_however_they_are_dressed() {
        let sections = ["Root cause", "Risks and fixes", "Steps", "Owner"].map(String::from);
        let answer = "## 1. ROOT CAUSE:\nx\n**Risks & fixes**: y\n\nSteps\n-----\nThe owner is unknown.\n# Ownership";
        assert_eq!(document_misses(&sections, answer), ["the section \"Owner\" is missing"]);
    }

    #[test]
    fn a_diff_needs_a_change_and_a_reason() {
        assert!(diff_misses(b"+a\n-<<<<<<< b\n", "because").is_empty());
        assert_eq!(diff_misses(b"", " ").len(), 2);
        assert_eq!(diff_misses(b"+<<<<<<< a\n+=======\n+>>>>>>> b\n", "because").len(), 1);
    }
}
