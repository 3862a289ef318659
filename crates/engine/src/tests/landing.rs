//! What the approval of a diff does to the user's branch and files.

use std::path::Path;

use reeve_core::decision::Subject;
use reeve_core::problem::Code;
use reeve_core::task::{Landed, TaskStatus};

use super::{README, commit, git, isolated, read, write};
use crate::admin::trust;
use crate::work::verdict::Verdict;

#[test]
fn an_approved_diff_lands_as_one_commit_under_the_users_name() {
    isolated(async |reeve| {
        let base = git("rev-parse main");
        let task = reeve.diff_in_review("README.md", "new\n").await;
        assert_eq!(read("README.md"), README);

        let done = reeve.approve(&task).await.unwrap().task;
        let landed = Landed {
            branch: "main".to_owned(),
            commit: git("rev-parse main"),
        };
        assert_eq!((done.status, done.landed), (TaskStatus::Done, Some(landed)));
        assert_eq!(git("log -1 --format=%P"), base);
        assert_eq!(git("log -1 --format=%an:%s"), "Tester:Change README.md");
        assert!(git("log -1 --format=%b").contains(&format!("Reeve-Task: {}", task.id)));
        assert_eq!(read("README.md"), "new\n");
        assert_eq!(git("status --porcelain"), "");
        assert_eq!(git("for-each-ref --format=%(refname)"), "refs/heads/main");
    });
}

#[test]
fn a_diff_is_merged_onto_a_branch_that_has_moved() {
    isolated(async |reeve| {
        let by_agent = README.replace("one", "ONE");
        let task = reeve.diff_in_review("README.md", &by_agent).await;
        let moved = commit("README.md", &README.replace("five", "FIVE"));

        reeve.approve(&task).await.unwrap();
        assert_eq!(git("log -1 --format=%P"), moved);
        assert_eq!(read("README.md"), "ONE\ntwo\nthree\nfour\nFIVE\n");
    });
}

#[test]
fn a_conflict_changes_nothing_and_raises_one_card_however_often_it_is_approved() {
    isolated(async |reeve| {
        let task = reeve.diff_in_review("README.md", "the agent's\n").await;
        let tip = commit("README.md", "the user's\n");

        let problem = reeve.approve(&task).await.unwrap_err();
        assert_eq!(problem.code, Code::MergeConflict);
        let card = reeve.only_pending().await;
        assert_eq!(card.subject, Subject::MergeConflict);
        assert!(card.summary.contains("README.md"), "{}", card.summary);

        let problem = reeve.approve(&task).await.unwrap_err();
        assert_eq!(problem.code, Code::MergeConflict);
        assert_eq!(reeve.only_pending().await.id, card.id);
        assert_eq!(reeve.status(&task).await, TaskStatus::Queued);
        assert_eq!(git("rev-parse main"), tip);
        assert_eq!(git("status --porcelain"), "");
    });
}

#[test]
fn uncommitted_work_in_other_files_stays_as_it_was() {
    isolated(async |reeve| {
        let task = reeve.diff_in_review("made", "by the agent\n").await;
        write("README.md", "edited\n");
        write("staged", "staged\n");
        git("add staged");
        write("untracked", "untracked\n");
        let before = git("status --porcelain");

        reeve.approve(&task).await.unwrap();
        assert_eq!(git("diff --name-only main~ main"), "made");
        assert_eq!(git("status --porcelain"), before);
        assert_eq!(
            ["made", "README.md", "staged", "untracked"].map(read),
            ["by the agent\n", "edited\n", "staged\n", "untracked\n"]
        );
    });
}

#[test]
fn a_landing_is_refused_until_an_uncommitted_edit_is_out_of_its_way() {
    isolated(async |reeve| {
        let base = git("rev-parse main");
        let task = reeve.diff_in_review("README.md", "the agent's\n").await;
        write("README.md", "the user's\n");

        let problem = reeve.approve(&task).await.unwrap_err();
        assert_eq!(problem.code, Code::MergeConflict);
        assert_eq!(read("README.md"), "the user's\n");
        assert_eq!(git("rev-parse main"), base);

        git("stash --quiet");
        let done = reeve.approve(&task).await.unwrap().task;
        assert_eq!(done.status, TaskStatus::Done);
        assert_eq!(read("README.md"), "the agent's\n");
        assert_eq!(reeve.pending().await, []);
    });
}

#[test]
fn a_landing_does_not_write_over_a_file_that_git_ignores() {
    isolated(async |reeve| {
        let base = git("rev-parse main");
        let task = reeve.diff_in_review("notes", "the agent's\n").await;
        write(".git/info/exclude", "notes\n");
        write("notes", "the user's\n");

        let problem = reeve.approve(&task).await.unwrap_err();
        assert_eq!(problem.code, Code::MergeConflict);
        assert_eq!(read("notes"), "the user's\n");
        assert_eq!(git("rev-parse main"), base);
    });
}

#[test]
fn a_diff_lands_on_its_own_branch_when_another_is_checked_out() {
    isolated(async |reeve| {
        let task = reeve.diff_in_review("made", "by the agent\n").await;
        git("switch --quiet --create other");

        reeve.approve(&task).await.unwrap();
        assert_eq!(git("show main:made"), "by the agent");
        assert_eq!(git("rev-parse other"), git("rev-parse main~"));
        assert!(!Path::new("made").exists());
    });
}

#[test]
fn with_land_set_to_branch_a_diff_gets_a_new_branch_and_main_stays() {
    isolated(async |reeve| {
        let base = commit(".reeve/config.toml", "land = \"branch\"\n");
        trust::trust(&reeve.cx).await.unwrap();
        let task = reeve.diff_in_review("made", "by the agent\n").await;

        let done = reeve.approve(&task).await.unwrap().task;
        let branch = format!("reeve/{}", task.id);
        assert_eq!(done.landed.unwrap().branch, branch);
        assert_eq!(git(&format!("show {branch}:made")), "by the agent");
        assert_eq!(git("rev-parse main"), base);
        assert!(!Path::new("made").exists());
    });
}

#[test]
fn a_diff_that_is_revised_or_rejected_does_not_land() {
    isolated(async |reeve| {
        let base = git("rev-parse main");
        for (verdict, status) in [
            (Verdict::Revise, TaskStatus::Queued),
            (Verdict::Reject, TaskStatus::Cancelled),
        ] {
            let task = reeve.diff_in_review("README.md", "new\n").await;
            let decided = reeve.decide(&task.id, verdict, Some("No.")).await;
            let task = decided.unwrap().task;
            assert_eq!((task.status, task.landed), (status, None));
            assert_eq!(git("rev-parse main"), base);
            assert_eq!(read("README.md"), README);
        }
    });
}
