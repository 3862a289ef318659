//! Files that come with a task.

use reeve_testkit::{Model, Reply, World, on_opencode};
use serde_json::json;

use crate::real_clis::for_each_cli_and_opencode;
use crate::{add, has, lacks, text, world};

/// A PNG of one pixel.
pub const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
/// How a PNG and a PDF start in base64. A CLI may encode an image anew.
const PNG: &str = "iVBORw0KGgo";
const PDF: &str = "JVBERi0x";
const ASK: [&str; 4] = ["run", "what is this?", "--capability", "plain_answer"];

fn with_files(model: &Model) -> World {
    let mut world = world();
    world.serve(model);
    world
        .sh(&format!("echo {PIXEL} | base64 -d > '../screen shot.png'"))
        .ok();
    world.write("../brief.pdf", &pdf(1, 0));
    world.write("../leads.csv", "name,seats\nAcme,40\nBolt,2\n");
    world
}

for_each_cli_and_opencode! { an_image_reaches_the_provider }

fn an_image_reaches_the_provider(cli: &str) {
    let model = Model::scripted(|number, call| {
        if number == 0 && call.mentions("First look at /sandbox/attachments/screen_shot.png") {
            return Reply::call(
                "read_file",
                json!({ "file_path": "/sandbox/attachments/screen_shot.png" }),
            );
        }
        Reply::say("A pixel.")
    });
    let world = with_files(&model);
    world.json(
        &[
            &ASK[..],
            &[
                "--provider",
                cli,
                "--attach",
                "../screen shot.png",
                "--attach",
                "../leads.csv",
            ],
        ]
        .concat(),
    );
    let last = model.calls().pop().unwrap();
    assert!(
        last.mentions(PNG) && last.mentions("Acme,40"),
        "{}",
        last.body
    );
}

#[test]
fn the_own_loop_sends_what_each_provider_takes_and_refuses_the_rest_unpaid() {
    on_opencode(|_| {
        for (provider, takes_pdf) in [
            ("claude", true),
            ("codex", true),
            ("gemini", true),
            ("ollama", false),
            ("openai_compat", false),
        ] {
            let model = Model::replying([Reply::say("A pixel.")]);
            let world = with_files(&model);
            let ask = |file| {
                [
                    &ASK[..],
                    &[
                        "--provider",
                        provider,
                        "--model",
                        "local",
                        "--backend",
                        "http",
                        "--attach",
                        file,
                    ],
                ]
                .concat()
            };
            world.json(&ask("../screen shot.png"));
            assert!(model.calls()[0].mentions(PIXEL), "{provider}");
            let answer = world.exits(if takes_pdf { 0 } else { 2 }, &ask("../brief.pdf"));
            assert_eq!(
                model.calls().iter().any(|call| call.mentions(PDF)),
                takes_pdf,
                "{provider}"
            );
            if !takes_pdf {
                has(text(&answer["error"]["message"]), "cannot send brief.pdf");
                assert_eq!(model.calls().len(), 1);
            }
        }
    });
}

#[test]
fn they_are_stored_with_the_task_and_can_be_computed_on() {
    let sum =
        r#"awk -F, '{ n += $2 } END { print "SUM-" n }' "$ATTACHMENTS/leads.csv" > "$SCRATCH/sum""#;
    let model = Model::replying([
        Reply::call("proc_compute", json!({ "command": sum })),
        Reply::call("proc_compute", json!({ "command": "cat $SCRATCH/sum" })),
        Reply::say("42."),
    ]);
    let world = with_files(&model);
    let task = add(
        &world,
        "how many seats?",
        &[
            "--capability",
            "plain_answer",
            "--backend",
            "http",
            "--attach",
            "../leads.csv",
        ],
    );
    world.sh("rm ../leads.csv").ok();
    assert_eq!(
        world.json(&["task", "show", &task])["attachments"][0]["kind"],
        "text"
    );
    world.json(&["task", "start", &task]);
    assert!(model.calls()[2].mentions("SUM-42"));
}

#[test]
fn a_file_that_no_model_reads_or_that_is_too_large_makes_no_task() {
    let model = Model::replying([Reply::say("?")]);
    let world = with_files(&model);
    world
        .sh("printf 'PK\\3\\4\\0\\0' > ../a.xlsx; truncate -s 1G ../huge.txt; echo A=b > ../.env; echo 'machine a login b password c9Xk2mQ7' > ../.netrc")
        .ok();
    world
        .sh("ln -s .env ../linked.txt; head -c 40 ../brief.pdf > ../cut.pdf")
        .ok();
    world.write("secrets/pay.csv", "Ann,90\n");
    world.write("../data/policies/mine.yaml", "schemaVersion: 2\nkind: Policy\nmetadata: { name: mine }\nspec: { denyRead: ['secrets/**'] }\n");
    for (file, why) in [
        ("../a.xlsx", "is no PNG"),
        ("../huge.txt", "10 MiB"),
        ("../.env", "hidden from agents"),
        ("../linked.txt", "hidden from agents"),
        ("secrets/pay.csv", "hidden from agents"),
        ("../cut.pdf", "cannot be read as a PDF"),
        ("../.netrc", "hidden from agents"),
        ("../none", "cannot be read"),
        ("..", "cannot be read"),
    ] {
        has(
            &world
                .reeve(&[&ASK[..], &["--attach", file]].concat())
                .exits(2)
                .stderr,
            why,
        );
    }
    let by_codex = world
        .reeve(&[
            "run",
            "xqzt",
            "--provider",
            "codex",
            "--attach",
            "../brief.pdf",
        ])
        .exits(2);
    has(&by_codex.stderr, "codex cannot send brief.pdf");
    lacks(&world.reeve(&["task", "list"]).ok().stdout, "queued");
    assert!(model.calls().is_empty());
}

/// A PDF of empty pages, with a comment of `padding` bytes.
fn pdf(pages: usize, padding: usize) -> String {
    let kids: String = (0..pages)
        .map(|page| format!("{} 0 R ", page + 3))
        .collect();
    let mut objects = vec![
        "/Type /Catalog /Pages 2 0 R".to_owned(),
        format!("/Type /Pages /Count {pages} /Kids [{kids}]"),
    ];
    objects.resize(
        pages + 2,
        "/Type /Page /Parent 2 0 R /MediaBox [0 0 612 792]".to_owned(),
    );
    let mut file = format!("%PDF-1.4\n%{}\n", "x".repeat(padding));
    let mut table = format!("xref\n0 {}\n0000000000 65535 f \n", pages + 3);
    for (object, number) in objects.iter().zip(1..) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n<< {object} >>\nendobj\n");
    }
    format!(
        "{file}{table}trailer\n<< /Size {} /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n",
        pages + 3,
        file.len()
    )
}

#[test]
fn a_pdf_is_held_by_its_pages_and_not_by_its_bytes() {
    for (provider, backend) in [
        ("claude", "http"),
        ("codex", "http"),
        ("gemini", "http"),
        ("claude", "cli"),
    ] {
        let model = Model::replying([Reply::say("Empty pages.")]);
        let world = with_files(&model);
        world.write("../large.pdf", &pdf(2, 2 << 20));
        world.write("../long.pdf", &pdf(400, 0));
        let ask = |file| {
            let flags = [
                "--json",
                "--provider",
                provider,
                "--backend",
                backend,
                "--max-cost-usd",
                "0.5",
                "--attach",
                file,
            ];
            world.reeve(&[&ASK[..], &flags].concat()).json()
        };
        assert_eq!(
            ask("../long.pdf")["status"],
            "cap_reached",
            "{provider} {backend}"
        );
        assert!(!model.calls().iter().any(|call| call.mentions(PDF)));
        assert_eq!(
            ask("../large.pdf")["status"],
            "succeeded",
            "{provider} {backend}"
        );
    }
}
