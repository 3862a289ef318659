//! What a person sees, at a terminal and through a pipe.

use std::time::{Duration, Instant};

use reeve_testkit::{Terminal, eventually};

use crate::waits::{WAIT, WaitingScript};
use crate::{has, lacks, run, world, world_with};

const CALL: &str = r#"echo '{"type":"assistant","message":{"content":[{"type":"tool_use","name":"Bash","input":{"command":"make it"}}]}}'"#;

#[test]
fn a_run_is_watched_revised_and_approved_on_the_spot() {
    let world = world_with(&format!(
        "{CALL}; if grep -q louder /tmp/prompt; then echo LOUD; else echo quiet; fi > made"
    ));
    let mut terminal = Terminal::run(world.command(&["run", "fix it"]));
    terminal.expect("estimated at $");
    terminal.expect("make it");
    terminal.expect("\x1b[32m+quiet");
    terminal.expect("[a]pprove");
    terminal.type_line("r");
    terminal.expect("What should change?");
    terminal.type_line("louder");
    terminal.expect("+LOUD");
    terminal.expect("[a]pprove");
    assert!(!world.has("made"));
    terminal.type_line("a");
    has(&terminal.finish(), "Landed");
    assert_eq!(world.read("made"), "LOUD\n");
}

#[test]
fn what_was_typed_during_the_run_decides_nothing() {
    let world = world_with(&format!("touch made; {WAIT}"));
    let mut terminal = Terminal::run(world.command(&["run", "fix it"]));
    let agent = WaitingScript::find(&world);
    terminal.type_line("a");
    agent.release();
    terminal.expect("[a]pprove");
    terminal.type_line("l");
    has(&terminal.finish(), "reeve decision approve");
    assert!(!world.has("made"));
}

/// Types `a` again and again, from before `card` is shown until some time after. Returns `false` if
/// the machine held the typing up for so long that reeve may rightly take the next key as an answer.
fn types_steadily_through(terminal: &mut Terminal, card: &str, mut last_key: Instant) -> bool {
    let start = Instant::now();
    let mut keys_after_card = 0;
    while keys_after_card < 10 {
        assert!(start.elapsed() < Duration::from_secs(120), "no {card:?}");
        keys_after_card += usize::from(terminal.shows(card));
        let this_key = Instant::now();
        terminal.type_line("a");
        if last_key.elapsed() > Duration::from_millis(500) {
            return false;
        }
        last_key = this_key;
        std::thread::sleep(Duration::from_millis(25));
    }
    true
}

#[test]
fn keys_that_arrive_with_the_next_card_do_not_decide_it() {
    eventually("the keys are typed without a pause", || {
        let world =
            world_with("if grep -q louder /tmp/prompt; then echo LOUD; else echo quiet; fi > made");
        let mut terminal = Terminal::run(world.command(&["run", "fix it"]));
        terminal.expect("[a]pprove");
        terminal.type_line("r");
        terminal.expect("What should change?");
        let last_key = Instant::now();
        terminal.type_line("louder");
        if !types_steadily_through(&mut terminal, "+LOUD", last_key) {
            terminal.kill();
            return false;
        }
        terminal.expect("[a]pprove");
        terminal.type_line("l");
        has(&terminal.finish(), "reeve decision approve");
        assert!(!world.has("made"));
        true
    });
}

#[test]
fn no_color_is_obeyed_and_an_agents_escapes_never_reach_the_terminal() {
    let mut world = world_with(
        "printf 'x\\033]0;title\\007\\n' > \"$(printf 'a\\033[2Jb')\"; printf '\\033[2J\\n'",
    );
    let task = run(&world, &[]);
    world.env.insert("NO_COLOR", "1".into());
    for args in [
        ["decision", "show"],
        ["task", "diff"],
        ["task", "logs"],
        ["receipt", "show"],
    ] {
        let screen = Terminal::run(world.command(&[args[0], args[1], &task])).finish();
        lacks(&screen, "\x1b");
        has(&screen, "\\u{1b}");
    }
    has(
        &world.reeve(&["task", "diff", &task]).stdout,
        "x\x1b]0;title",
    );
}

#[test]
fn in_a_pipe_the_card_is_all_there_is() {
    let world = world_with(&format!("{CALL}; sed -i s/two/2/ README.md"));
    let ran = world
        .reeve(&["run", "fix the readme", "--check", "true"])
        .ok();
    assert_eq!(ran.stderr, "");
    insta::with_settings!({ filters => vec![(r"\b[0-9a-z]{12}\b", "ID"), (r"\d+s\n", "1s\n"), (r"index \S+", "index ..")] }, {
        insta::assert_snapshot!(ran.stdout, @r#"
        diff --git a/README.md b/README.md
        index .. 100644
        --- a/README.md
        +++ b/README.md
        @@ -1,3 +1,3 @@
         one
        -two
        +2
         three

        fix the readme (approval ID, pending)
          verdict  check: passed; proof: none; repairs: none; risk: none found; task's cost: $0.00
          commit   fix the readme
          task     ID
          agent    engineering-agent code_remediation, on claude claude-sonnet-5-5 (auth: api_key)
          reason   It was needed.
          size     1 file, +1 −1
          files    README.md
          check    passed: true
          cost     $0.00 of a $5.00 hard cap; 0 requests, 0 tokens, 1s

        Next:
          reeve decision approve ID        land it
          reeve decision revise ID "NOTE"  ask for changes
          reeve decision reject ID         cancel the task
          reeve task checkout ID           try it in a new folder
        "#);
    });
}

#[test]
fn completions_name_the_commands_and_their_values() {
    let script = world().reeve(&["completions", "bash"]).ok().stdout;
    ["approve", "--include-dirty", "claude codex gemini"]
        .iter()
        .for_each(|word| has(&script, word));
}
