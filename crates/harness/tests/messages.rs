//! Messages to an agent at work: the real CLIs and reeve's own loop, against the scripted provider.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use libtest_mimic::{Arguments, Trial};
use reeve_core::asset::{Activity, Asset};
use reeve_core::budget::Bound;
use reeve_core::id::RequestId;
use reeve_core::money::Charge;
use reeve_core::outage::Failure;
use reeve_core::problem::{Code, Problem};
use reeve_core::provider::Provider;
use reeve_core::receipt::SandboxLevel;
use reeve_gateway::{
    ApiKey, Endpoint, LedgerGuard, Meter, Prices, ProbeTurn, Reservation, Supervision, ToolSpec,
    Toolbox, Upstream,
};
use reeve_harness::{
    Declared, Harness, LoginGrant, MessageSender, OfficialCli, OwnLoop, Session, Turn, cli_called,
};
use reeve_sandbox::Shell;
use reeve_sandbox::{GATEWAY, HOME, Host, HostFacts, SandboxSpec, WORK};
use reeve_testkit::{Call, KEY, Model, Reply, World, eventually, has_only_loopback, project_root};
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

const PROMPT: &str = "Count the loaves.";
/// Claude Code would take this as a command, and Gemini CLI the `@` as a file.
const MESSAGE: &str = "/help with the rolls too @bakery";
const MESSAGE_WORDS: &str = "/help with the rolls too";
const ANSWER: &str = "Rolls too.";
/// A command that runs until the test removes the file `waits`.
const WAIT: &str = "touch waits; while [ -e waits ]; do sleep 0.05; done";
const OWN_LOOP: &str = "own_loop";

fn main() {
    reeve_sandbox::serve_launch();
    let mut trials = Vec::new();
    macro_rules! add {
        ($harnesses:expr => $($test:ident),+ $(,)?) => {$(
            for harness in $harnesses {
                let name = format!("{}::{harness}", stringify!($test));
                trials.push(Trial::test(name, move || {
                    $test(harness);
                    Ok(())
                }));
            }
        )+};
    }
    add!(["claude", "codex", "gemini", OWN_LOOP] =>
        a_message_in_a_tool_call_joins_the_conversation,
        a_message_during_the_final_answer_extends_the_turn,
        a_message_that_the_model_never_answers_stays_unread,
        a_turn_can_be_cancelled_after_a_message,
    );
    add!(["claude", "codex", "gemini"] => a_cli_without_a_transcript_starts_afresh);
    add!(["claude", OWN_LOOP] => a_message_does_not_move_the_deadline);
    add!(["claude", "codex"] => under_a_login_a_stopped_launch_counts_once_and_is_not_free);
    add!(["declared", "ollama"] => a_harness_that_cannot_continue_leaves_the_message_unread);
    // Plain `cargo test` skips them: the CLIs may run only in the network of `scripts/test`.
    let trials = trials
        .into_iter()
        .map(|trial| trial.with_ignored_flag(!has_only_loopback()))
        .collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

/// Admits every request, and keeps what each cost.
#[derive(Clone, Default)]
struct Ledger(Arc<Mutex<Vec<Charge>>>);

impl Meter for Ledger {
    fn lock_ledger(&self) -> BoxFuture<'_, Result<Box<dyn LedgerGuard>, Problem>> {
        async { Ok(Box::new(self.clone()) as Box<dyn LedgerGuard>) }.boxed()
    }

    fn settle(&self, _: RequestId, charge: Charge) -> BoxFuture<'_, Result<(), Problem>> {
        self.0.lock().unwrap().push(charge);
        async { Ok(()) }.boxed()
    }

    fn pause(&self, _: Failure, _: u32) -> BoxFuture<'_, Result<(), Problem>> {
        async { Ok(()) }.boxed()
    }

    fn probe_turn(&self) -> BoxFuture<'_, Result<ProbeTurn, Problem>> {
        async { Ok(ProbeTurn::NoPause) }.boxed()
    }

    fn resume(&self) -> BoxFuture<'_, Result<(), Problem>> {
        async { Ok(()) }.boxed()
    }
}

impl LedgerGuard for Ledger {
    fn is_paused(&self) -> bool {
        false
    }

    fn open(
        self: Box<Self>,
        bound: Bound,
    ) -> BoxFuture<'static, Result<Option<Reservation>, Problem>> {
        let reservation = Reservation {
            id: serde_json::from_value(json!("0123456789ab")).unwrap(),
            reserved: bound.likely,
            limit: None,
        };
        async { Ok(Some(reservation)) }.boxed()
    }
}

struct NoTools;

impl Toolbox for NoTools {
    fn specs(&self) -> &[ToolSpec] {
        &[]
    }

    fn call<'a>(&'a self, name: &'a str, _: Value) -> BoxFuture<'a, Result<Value, Problem>> {
        self.refuse(name).map(Err).boxed()
    }
}

/// One harness, and all that it needs for a turn.
struct Fixture {
    world: World,
    harness: Box<dyn Harness>,
    provider: Provider,
    model: &'static str,
    grant: Option<LoginGrant>,
    ledger: Ledger,
    cancel: CancellationToken,
    timeout: Duration,
}

fn installed(cli: &str) -> PathBuf {
    project_root()
        .join(".tools/clis/node_modules/.bin")
        .join(cli)
}

fn official(cli: &str, program: PathBuf) -> Box<dyn Harness> {
    Box::new(OfficialCli::of(cli_called(cli).unwrap(), program).unwrap())
}

impl Fixture {
    fn new(harness: &str) -> Self {
        let (provider, model) = match harness {
            "codex" => (Provider::Codex, "gpt-6.1-sol"),
            "gemini" => (Provider::Gemini, "gemini-3.8-flash"),
            _ => (Provider::Claude, "claude-sonnet-5-5"),
        };
        Self {
            world: World::on_sqlite("no-reeve"),
            harness: match harness {
                OWN_LOOP => Box::new(OwnLoop),
                cli => official(cli, installed(cli)),
            },
            provider,
            model,
            grant: None,
            ledger: Ledger::default(),
            cancel: CancellationToken::new(),
            timeout: Duration::from_secs(300),
        }
    }

    /// Has `script` run in the place of the CLI, which it can start as `$CLI`.
    fn wrap(&mut self, cli: &str, script: &str) {
        let script = format!("CLI='{}'\n{script}", installed(cli).display());
        self.harness = official(cli, self.world.script(cli, &script));
    }

    fn session(&self) -> Session {
        Session::within(self.world.reeve_home.join("conversation"))
    }

    fn prices(&self) -> Prices {
        Prices::new(self.provider, BTreeMap::new(), &self.world.reeve_home)
    }

    fn sandbox(&self) -> SandboxSpec {
        let mut host = Host::discover(HostFacts {
            shell: Shell::from_iter([("PATH".to_owned(), self.world.env["PATH"].clone())]),
            home: Some(self.world.home.clone()),
            workspace: None,
            limits: Default::default(),
            private: Vec::new(),
            level: SandboxLevel::Namespaces,
        });
        host.show(&project_root().join(".tools/clis"));
        if let Some(program) = self.harness.program() {
            host.show_program(program);
        }
        host.spec()
            .scratch(HOME)
            .share(&self.world.repo, WORK, true)
            .cwd(WORK)
    }

    fn upstream(&self, model: &Model) -> Upstream {
        let suffix = if self.provider == Provider::Codex {
            "/v1"
        } else {
            ""
        };
        let endpoint = Endpoint {
            base_url: format!("{}{suffix}", model.url).parse().unwrap(),
            key: Some(ApiKey(KEY.to_owned())),
            headers: Default::default(),
            context_tokens: 200_000,
            max_output_tokens: None,
            patience: Duration::ZERO,
            silence: Duration::from_secs(300),
        };
        Upstream::new(endpoint, self.prices(), Arc::new(self.ledger.clone())).unwrap()
    }

    /// Runs one turn, and `meanwhile` beside it.
    fn run(
        &self,
        model: &Model,
        session: &mut Session,
        meanwhile: impl FnOnce() + Send,
    ) -> Result<String, Problem> {
        let activity = json!({ "type": "agent_loop", "tools": ["fs.*", "proc.spawn"] });
        let activity: Activity = serde_json::from_value(activity).unwrap();
        let supervision = Supervision {
            egress: [].into(),
            web: Default::default(),
            deadline: Instant::now() + self.timeout,
            cancel: self.cancel.clone(),
            steps: tokio::sync::mpsc::channel(1).0,
        };
        let turn = Turn {
            effort: None,
            sandbox: self.sandbox(),
            provider: self.provider,
            model: self.model,
            upstream: Some(self.upstream(model)),
            grant: self.grant.as_ref(),
            max_output_tokens: None,
            prompt: PROMPT,
            media: &[],
            activity: &activity,
            toolbox: Arc::new(NoTools),
            stall: Duration::from_secs(300),
            supervision: &supervision,
        };
        let runtime = tokio::runtime::Runtime::new().unwrap();
        std::thread::scope(|threads| {
            threads.spawn(meanwhile);
            runtime.block_on(self.harness.run(turn, session))
        })
    }

    /// Sends [`MESSAGE`] once the agent is in [`WAIT`]. Only a CLI is stopped in mid-call, so for
    /// any other harness the command then ends.
    fn send_in_wait(&self, sender: &MessageSender) {
        eventually("the agent waits", || self.world.has("waits"));
        sender.send(MESSAGE).unwrap();
        if self.harness.login().is_none() {
            fs::remove_file(self.world.repo.join("waits")).unwrap();
        }
    }

    #[track_caller]
    fn assert_metered_exactly(&self, model: &Model) {
        let charges = self.ledger.0.lock().unwrap();
        assert!(charges.iter().all(|charge| !charge.estimated));
        let booked: u64 = charges.iter().map(|charge| charge.usage.total()).sum();
        assert_eq!(booked, model.bill(1, 1));
    }
}

fn shell(harness: &str, command: &str) -> Reply {
    match harness {
        OWN_LOOP => Reply::call("proc_spawn", json!({ "command": command })),
        _ => Reply::shell(command),
    }
}

/// A model that runs one command and then [`WAIT`], until it has the message.
fn working_model(harness: &'static str, after_message: Reply) -> Model {
    Model::scripted(move |number, call| match number {
        _ if call.mentions(MESSAGE_WORDS) => after_message.clone(),
        0 => shell(harness, "echo loaves-$((6 * 7))"),
        _ => shell(harness, WAIT),
    })
}

fn count(call: &Call, text: &str) -> usize {
    call.body.to_string().matches(text).count()
}

fn a_message_in_a_tool_call_joins_the_conversation(harness: &'static str) {
    let fixture = Fixture::new(harness);
    let model = working_model(harness, Reply::say(ANSWER));
    let mut session = fixture.session();
    let sender = session.sender();
    let answer = fixture.run(&model, &mut session, || {
        fixture.send_in_wait(&sender.clone())
    });
    assert_eq!(answer.unwrap(), ANSWER);
    let last = model.calls().pop().unwrap();
    assert_eq!([count(&last, PROMPT), count(&last, MESSAGE_WORDS)], [1, 1]);
    assert!(last.mentions("loaves-42"), "{}", last.body);
    assert!(sender.unread().is_empty() && session.can_continue());
    fixture.assert_metered_exactly(&model);
}

fn a_message_during_the_final_answer_extends_the_turn(harness: &'static str) {
    let fixture = Fixture::new(harness);
    let mut session = fixture.session();
    let sender = session.sender();
    let model = Model::scripted(move |_, call| {
        if !call.mentions(MESSAGE_WORDS) && sender.unread().is_empty() {
            sender.send(MESSAGE).unwrap();
            sender.send("And the buns.").unwrap();
        }
        Reply::say(if call.mentions("And the buns.") {
            ANSWER
        } else {
            "Twelve."
        })
    });
    assert_eq!(fixture.run(&model, &mut session, || ()).unwrap(), ANSWER);
    let last = model.calls().pop().unwrap();
    assert_eq!([count(&last, PROMPT), count(&last, MESSAGE_WORDS)], [1, 1]);
    assert!(session.sender().unread().is_empty());
    fixture.assert_metered_exactly(&model);
}

fn a_message_that_the_model_never_answers_stays_unread(harness: &'static str) {
    let fixture = Fixture::new(harness);
    let model = working_model(harness, Reply::fail(400, "Not today."));
    let mut session = fixture.session();
    let sender = session.sender();
    let answer = fixture.run(&model, &mut session, || fixture.send_in_wait(&sender));
    assert!(answer.unwrap_err().message.contains("Not today."));
    assert_eq!(sender.unread(), [MESSAGE]);

    let recovered = Model::replying([Reply::say(ANSWER)]);
    fixture.run(&recovered, &mut session, || ()).unwrap();
    assert!(recovered.calls().pop().unwrap().mentions(MESSAGE_WORDS));
    assert!(sender.unread().is_empty());
}

fn a_turn_can_be_cancelled_after_a_message(harness: &'static str) {
    let fixture = Fixture::new(harness);
    let model = working_model(harness, shell(harness, "touch continued; sleep 600"));
    let mut session = fixture.session();
    let sender = session.sender();
    let answer = fixture.run(&model, &mut session, || {
        fixture.send_in_wait(&sender);
        eventually("the agent continues", || fixture.world.has("continued"));
        fixture.cancel.cancel();
    });
    assert_eq!(answer.unwrap_err().code, Code::Cancelled);
    fixture.assert_metered_exactly(&model);
}

fn a_message_does_not_move_the_deadline(harness: &'static str) {
    let mut fixture = Fixture::new(harness);
    fixture.timeout = Duration::from_secs(5);
    let mut session = fixture.session();
    let sender = session.sender();
    // Every request brings another message, so only the deadline can end the turn.
    let model = Model::scripted(move |_, _| {
        sender.send(MESSAGE).unwrap();
        Reply::say(ANSWER)
    });
    let answer = fixture.run(&model, &mut session, || ());
    assert_eq!(answer.unwrap_err().code, Code::TimedOut);
}

fn a_cli_without_a_transcript_starts_afresh(cli: &'static str) {
    let mut fixture = Fixture::new(cli);
    // The first launch never gets as far as the CLI.
    let script = format!(r#"[ -e waits ] || [ "$1" = debug ] || {{ {WAIT}; }}; exec "$CLI" "$@""#);
    fixture.wrap(cli, &script);
    let model = Model::replying([Reply::say(ANSWER)]);
    let mut session = fixture.session();
    let sender = session.sender();
    let answer = fixture.run(&model, &mut session, || fixture.send_in_wait(&sender));
    assert_eq!(answer.unwrap(), ANSWER);
    let last = model.calls().pop().unwrap();
    assert_eq!([count(&last, PROMPT), count(&last, MESSAGE_WORDS)], [1, 1]);
    assert!(sender.unread().is_empty());
}

fn under_a_login_a_stopped_launch_counts_once_and_is_not_free(cli: &'static str) {
    let mut fixture = Fixture::new(cli);
    // The CLI is sent to the gateway instead of its vendor, so that the scripted model answers.
    let script = match cli {
        "claude" => format!(r#"ANTHROPIC_BASE_URL=http://{GATEWAY} exec "$CLI" "$@""#),
        _ => {
            format!(r#"exec "$CLI" -c 'model_providers.reeve.base_url="http://{GATEWAY}/v1"' "$@""#)
        }
    };
    fixture.wrap(cli, &script);
    let credential = json!({ "tokens": { "id_token": "e30.e30.x", "account_id": "a" } });
    let login = fixture.harness.login().unwrap();
    fixture.grant = Some(LoginGrant::new(login, "e30.e30.dummy".into(), credential));
    let model = working_model(cli, Reply::say(ANSWER));
    let mut session = fixture.session();
    let sender = session.sender();
    let answer = fixture.run(&model, &mut session, || fixture.send_in_wait(&sender));
    assert_eq!(answer.unwrap(), ANSWER);

    let charges = fixture
        .grant
        .as_ref()
        .unwrap()
        .charges(&fixture.prices(), fixture.model);
    let [stopped, Some(continued)] = &charges[..] else {
        panic!("{charges:?}")
    };
    let last = model.calls().pop().unwrap().billed;
    assert_eq!(continued.usage.total(), last.all_input() + last.output);
    // A launch with no charge is booked at the run's estimate.
    if let Some(stopped) = stopped {
        assert_eq!(
            stopped.usage.total() + continued.usage.total(),
            model.bill(1, 1)
        );
    }
}

fn a_harness_that_cannot_continue_leaves_the_message_unread(harness: &'static str) {
    let mut fixture = Fixture::new(OWN_LOOP);
    let script = format!("cat > prompt; {WAIT}; echo Twelve.");
    let program = fixture.world.script("agent", &script);
    fixture.harness = match harness {
        "declared" => {
            let spec = serde_json::from_value(json!({ "executor_type": "direct_agent" })).unwrap();
            let name = "mine".to_owned();
            let executor = Asset { name, spec };
            Box::new(Declared { program, executor })
        }
        cli => official(cli, program),
    };
    let model = Model::replying([Reply::say(ANSWER)]);
    let mut session = fixture.session();
    let sender = session.sender();
    let answer = fixture.run(&model, &mut session, || fixture.send_in_wait(&sender));
    assert_eq!(answer.unwrap(), "Twelve.");
    assert_eq!(fixture.world.read("prompt"), PROMPT);

    drop(session);
    assert_eq!(sender.send("Too late.").unwrap_err().code, Code::WrongState);
    assert_eq!(sender.unread(), [MESSAGE]);
}
