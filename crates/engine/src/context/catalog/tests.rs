//! The built-in agents, and how tasks are routed among them and a workspace's own.

use reeve_core::router::{Candidates, Route};

use super::*;

fn built_in_agents() -> Vec<Asset<Agent>> {
    built_in::AGENTS.clone()
}

const SUPPORT: &str = "
  keywords: [customer, ticket]
  capabilities:
    - { name: triage, produces: document, activity: { type: agent_loop } }
    - { name: answer, produces: document, keywords: [reply, respond], activity: { type: agent_loop } }
";
const LEGAL: &str = "
  description: Contracts, licences, privacy and other legal questions
  capabilities:
    - name: advice
      produces: document
      activity: { type: agent_loop }
      examples:
        - Review this NDA before we sign it
        - Draft terms of service for the new app
        - Is the liability clause in this agreement acceptable?
";
const TRANSLATOR: &str = "
  description: Translates documents into French, German and Japanese
  capabilities: [{ name: main, produces: document, activity: { type: agent_loop } }]
";
const FINANCE: &str = "
  description: Bookkeeping, invoices, cash flow and tax
  capabilities:
    - name: books
      produces: document
      activity: { type: agent_loop }
      examples: [forecast our cash flow for next year, reconcile the March invoices, how long is our runway?]
";
const DOCUMENTS: Candidates = Candidates {
    agent: None,
    documents_only: true,
};

fn agent(name: &str, spec: &str) -> Asset<Agent> {
    Asset::parse(
        name,
        &format!("schemaVersion: 2\nkind: Agent\nmetadata: {{ name: {name} }}\nspec:{spec}"),
    )
    .unwrap()
}

fn with_custom_agents() -> Vec<Asset<Agent>> {
    let custom = [
        agent("support-agent", SUPPORT),
        agent("legal-agent", LEGAL),
        agent("translator", TRANSLATOR),
    ];
    built_in_agents().into_iter().chain(custom).collect()
}

fn router<'a>(agents: &'a [Asset<Agent>], lessons: &[(&str, &str)]) -> Router<'a> {
    let lesson = |(text, to): &(&str, &str)| {
        let (agent, capability) = to.split_once('/').unwrap();
        Lesson {
            text: (*text).to_owned(),
            agent: agent.to_owned(),
            capability: capability.to_owned(),
        }
    };
    Router::new(
        agents,
        &built_in::ROUTING,
        &lessons.iter().map(lesson).collect::<Vec<_>>(),
    )
}

fn route(router: &Router, text: &str) -> Route {
    router.route(text, Candidates::default())
}

fn target(route: &Route) -> String {
    format!("{}/{}", route.agent, route.capability)
}

/// Each of `cases` is a capability and a task that must confidently go to it.
#[track_caller]
fn assert_confident(router: &Router, cases: &[(&str, &str)]) {
    let routes = cases
        .iter()
        .map(|(capability, text)| (capability, text, route(router, text)));
    let wrong = routes
        .filter(|(capability, _, route)| !route.confident || route.capability != **capability);
    let wrong: Vec<_> = wrong
        .map(|(_, text, route)| (text, target(&route), route.confidence, route.reason))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

const PLAIN: &[(&str, &str)] = &[
    ("code_remediation", "fix the bug"),
    ("code_remediation", "fix add()"),
    ("code_remediation", "fix the typo in README"),
    ("code_remediation", "add a file"),
    ("code_remediation", "change greeting.txt"),
    ("code_remediation", "create hello.txt"),
    ("code_remediation", "make the tests pass"),
    ("code_remediation", "update the readme"),
    ("code_remediation", "add a --verbose flag"),
    ("code_remediation", "fix the failing tests"),
    (
        "code_remediation",
        "Please fix the crash on the customer page",
    ),
    ("refactor_slices", "rename foo to bar"),
    ("test_hardening", "write tests for the parser"),
    ("test_hardening", "add tests for add()"),
    ("test_hardening", "add a test for parse()"),
    ("pr_artifacts", "write a PR description"),
    ("prd_scaffolds", "write a PRD for X"),
    ("prd_scaffolds", "write a PRD for the API"),
    ("plan_decomposition", "break down the billing initiative"),
    ("priority_rationale", "prioritise the backlog"),
    ("competitive_response", "battlecard against X"),
    ("personalized_outreach", "cold email to Acme"),
    ("messaging_variants", "launch copy for X"),
    ("campaign_design", "plan the launch campaign"),
    ("accessibility_checks", "WCAG audit of the login form"),
    ("interaction_specs", "design the settings screen"),
    ("incident_analysis", "postmortem for the outage"),
    (
        "operational_playbooks",
        "write a runbook for restoring backups",
    ),
    ("task_routing", "which agent should take this?"),
    ("dispatch_lifecycle_control", "restart the stalled tasks"),
    (
        "cross_domain_synthesis",
        "summarise where things stand across teams",
    ),
];

#[test]
fn every_file_in_the_folder_of_agents_is_built_in() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/assets/agents")).unwrap();
    let mut names: Vec<String> = files
        .map(|file| format!("agents/{}", file.unwrap().file_name().display()))
        .collect();
    let mut built_in = built_in::AGENT_FILES.map(|(name, _)| name);
    names.sort_unstable();
    built_in.sort_unstable();
    assert_eq!(names, built_in);
}

#[test]
fn the_wording_decides_between_a_change_a_document_and_an_answer() {
    let cases = [
        (
            "code_remediation",
            "change the headline on the pricing page",
        ),
        (
            "code_remediation",
            "Replace the tagline in the footer with our new one",
        ),
        ("code_remediation", "why does login crash? fix it"),
        (
            "messaging_variants",
            "suggest a better headline and tagline",
        ),
        (
            "accessibility_fixes",
            "fix the color contrast and the missing alt text",
        ),
        (
            "accessibility_checks",
            "check the color contrast and the alt text",
        ),
        ("token_updates", "add a dark theme to our design tokens"),
        (
            "token_component_guidance",
            "which design tokens should the banner use?",
        ),
        ("plain_answer", "Explain how auth works"),
        ("plain_answer", "where is the rate limit configured?"),
        ("code_review", "review the branch fix/retry"),
        (
            "prd_scaffolds",
            "write a PRD for exports and save it as docs/prd.md",
        ),
    ];
    assert_confident(&router(&built_in_agents(), &[]), &cases);
    let agents = built_in_agents();
    let router = router(&agents, &[]);
    for (capability, text) in [
        (
            "plain_answer",
            "does load_dotenv override existing variables?",
        ),
        ("plain_answer", "can you explain the parser?"),
        ("plain_answer", "tell me what find_dotenv does"),
        ("code_remediation", "can you fix the parser?"),
        ("code_review", "look over this diff for bugs"),
        ("code_remediation", "update the changelog for 1.2"),
    ] {
        assert_eq!(route(&router, text).capability, capability, "{text}");
    }
    assert_eq!(
        router.route("document the CLI", DOCUMENTS).capability,
        "plain_answer"
    );
}

#[test]
fn the_routing_data_names_each_built_in_agent_and_capability_and_no_other() {
    let agents = built_in_agents();
    let mut names = Vec::new();
    for Asset { name, spec } in &agents {
        names.push((name.as_str(), None));
        names.extend(
            spec.capabilities
                .iter()
                .map(|one| (name.as_str(), Some(one.name.as_str()))),
        );
    }
    let mut owners: Vec<_> = built_in::ROUTING.owners().collect();
    names.sort_unstable();
    owners.sort_unstable();
    assert_eq!(owners, names);
}

#[test]
fn plain_requests_are_confident_with_or_without_custom_agents() {
    assert_confident(&router(&built_in_agents(), &[]), PLAIN);
    assert_confident(&router(&with_custom_agents(), &[]), PLAIN);
}

#[test]
fn a_custom_agent_wins_what_plainly_matches_it() {
    let cases = [
        ("answer", "reply to the customer"),
        ("answer", "Respond to this ticket about a late refund"),
        ("triage", "go through the open customer tickets"),
        ("advice", "review the NDA from Acme"),
        ("advice", "check the liability clause in their contract"),
        ("advice", "is this licence a legal problem?"),
        ("main", "translate the welcome letter into German"),
    ];
    assert_confident(&router(&with_custom_agents(), &[]), &cases);
}

#[test]
fn a_custom_keyword_beats_the_vocabulary() {
    let spec = "
  capabilities: [{ name: review, produces: document, keywords: [postmortem], activity: { type: agent_loop } }]";
    let agents: Vec<_> = built_in_agents()
        .into_iter()
        .chain([agent("scribe", spec)])
        .collect();
    assert_confident(&router(&agents, &[]), &[("review", "write the postmortem")]);
}

#[test]
fn a_custom_agent_takes_its_subject_from_the_built_in_agent_that_had_it() {
    let tasks = [
        "do the bookkeeping for May",
        "chase the unpaid invoices",
        "what tax do we owe?",
    ];
    let mut agents = built_in_agents();
    assert_eq!(
        tasks.map(|text| route(&router(&agents, &[]), text).agent),
        ["operations-agent"; 3]
    );
    agents.push(agent("finance-agent", FINANCE));
    let router = router(&agents, &[]);
    assert_confident(&router, &tasks.map(|text| ("books", text)));
    assert_confident(&router, PLAIN);
}

#[test]
fn a_replaced_agent_keeps_the_routing_of_the_capabilities_it_keeps() {
    let mut agents = built_in_agents();
    let spec = "
  capabilities:
    - { name: forecast, produces: document, keywords: [weather], activity: { type: agent_loop } }
    - { name: competitive-response, produces: document, activity: { type: agent_loop } }
";
    *agents
        .iter_mut()
        .find(|agent| agent.name == "sales-agent")
        .unwrap() = agent("sales", spec);
    let router = router(&agents, &[]);
    assert_confident(
        &router,
        &[
            ("competitive-response", "battlecard against X"),
            ("forecast", "weather"),
        ],
    );
    assert!(!route(&router, "MEDDIC").confident);
}

#[test]
fn text_with_no_evidence_goes_unsurely_to_the_default() {
    let agents = built_in_agents();
    let router = router(&agents, &[]);
    for text in [
        "",
        " \n",
        "do it",
        "xqzt blorf",
        "???",
        "Bitte prüfe die Rechnung",
        "请帮我处理一下",
    ] {
        let found = route(&router, text);
        assert_eq!(
            (target(&found).as_str(), found.confident),
            ("engineering-agent/code_remediation", false),
            "{text}"
        );
        assert!(found.reason.ends_with("this is the default"));
        let found = router.route(text, DOCUMENTS);
        assert_eq!(
            (target(&found).as_str(), found.confident),
            ("engineering-agent/plain_answer", false),
            "{text}"
        );
    }
}

#[test]
fn the_choice_can_be_narrowed() {
    let agents = built_in_agents();
    let router = router(&agents, &[]);
    let found = router.route(
        "fix the objections bug",
        Candidates {
            agent: Some("sales-agent"),
            documents_only: false,
        },
    );
    assert_eq!(
        (target(&found).as_str(), found.alternatives),
        ("sales-agent/competitive_response", vec![])
    );
    assert!(!router.route("fix the bug", DOCUMENTS).confident);
    assert!(router.route("write a commit message", DOCUMENTS).confident);

    let coder = [agent(
        "coder",
        "\n  capabilities: [{ name: code, produces: diff, activity: { type: agent_loop } }]",
    )];
    assert_eq!(
        self::router(&coder, &[])
            .route("anything", DOCUMENTS)
            .capability,
        "code"
    );
}

#[test]
fn a_route_names_the_words_as_typed_and_the_runners_up() {
    let agents = built_in_agents();
    let found = route(
        &router(&agents, &[]),
        "Two Battlecards and a tagline, with OBJECTIONS",
    );
    assert_eq!(
        found.reason,
        r#"the task mentions "Battlecards", "OBJECTIONS""#
    );
    assert_eq!(found.alternatives.len(), 3);
    assert_eq!(found.alternatives[0].capability, "messaging_variants");
}

#[test]
fn one_lesson_settles_the_same_task_and_sways_similar_ones() {
    let agents = built_in_agents();
    let (text, to) = (
        "fix the bug in the partner price sheet",
        "sales-agent/competitive_response",
    );
    let (before, after) = (router(&agents, &[]), router(&agents, &[(text, to)]));
    let same = route(&after, "Fix the bug in the partner price sheet!");
    assert_eq!((target(&same).as_str(), same.confident), (to, true));
    assert!(same.reason.contains("corrected"));

    let similar = "fix the typos in the partner price sheet";
    assert_eq!(route(&before, similar).agent, "engineering-agent");
    assert_eq!(target(&route(&after, similar)), to);
    assert!(route(&after, similar).reason.contains(text));
    assert_eq!(
        route(&after, "fix the crash in the parser"),
        route(&before, "fix the crash in the parser")
    );
    assert_eq!(route(&after, "fix the bug").agent, "engineering-agent");
}

#[test]
fn the_latest_lesson_that_can_be_followed_wins() {
    let agents = built_in_agents();
    let text = "tidy the wombat list";
    let lessons = [
        (text, "sales-agent/competitive_response"),
        (text, "design-agent/ux_rationale"),
        (text, "gone-agent/anything"),
    ];
    let router = router(&agents, &lessons);
    for text in [text, "tidy the old wombat list"] {
        assert_eq!(target(&route(&router, text)), "design-agent/ux_rationale");
    }
    let found = route(&self::router(&agents, &[(text, "design-agent/gone")]), text);
    assert_eq!(
        (found.agent.as_str(), found.confident),
        ("design-agent", true)
    );
}

#[test]
fn a_long_task_matches_the_lesson_that_was_cut_from_it() {
    let agents = built_in_agents();
    let text = "internationalisation résumé ".repeat(200);
    let cut: String = text.chars().take(1000).collect();
    assert_confident(
        &router(&agents, &[(&cut, "design-agent/ux_rationale")]),
        &[("ux_rationale", &text)],
    );
}

#[test]
fn only_the_opening_counts() {
    let agents = built_in_agents();
    let router = router(&agents, &[]);
    let opening = format!("fix the bug {}", "zz ".repeat(120));
    assert_eq!(
        route(&router, &(opening.clone() + &"battlecard ".repeat(100_000))),
        route(&router, &opening)
    );
}

#[test]
fn the_model_written_tasks_stay_above_their_floors() {
    let mut tasks = Vec::new();
    let mut agent = "";
    for line in include_str!("tasks.txt")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        match line.split_once(' ') {
            Some((capability, text)) => tasks.push((agent, capability, text)),
            None => agent = line.trim_matches(['[', ']']),
        }
    }
    let percent = |marks: Vec<bool>| 100 * marks.iter().filter(|mark| **mark).count() / marks.len();
    for agents in [built_in_agents(), with_custom_agents()] {
        let router = router(&agents, &[]);
        let routes: Vec<_> = tasks
            .iter()
            .map(|&(agent, one, text)| (agent, one, route(&router, text)))
            .collect();
        let all = || routes.iter();
        let right = percent(
            all()
                .map(|(agent, _, route)| route.agent == *agent)
                .collect(),
        );
        let confident = percent(all().map(|(.., route)| route.confident).collect());
        let sure = all().filter(|(.., route)| route.confident);
        let right_if_sure = percent(
            sure.map(|(agent, _, route)| route.agent == *agent)
                .collect(),
        );
        let named = all().filter(|(_, one, _)| *one != "-");
        let capability = percent(
            named
                .map(|(_, one, route)| route.capability == *one)
                .collect(),
        );
        let figures = format!(
            "{right}% right, {confident}% confident, {right_if_sure}% of those, {capability}%"
        );
        println!("{} agents: {figures} by capability", agents.len());
        assert!(
            right >= 88 && confident >= 55 && right_if_sure >= 95 && capability >= 78,
            "{figures}"
        );
    }
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..Default::default() })]
    #[test]
    fn any_text_gets_a_route(text in "(\\PC|[ .(_`\n]|fix|İ){0,40}") {
        static AGENTS: std::sync::LazyLock<Vec<Asset<Agent>>> = std::sync::LazyLock::new(built_in_agents);
        static ROUTER: std::sync::LazyLock<Router> = std::sync::LazyLock::new(|| router(&AGENTS, &[]));
        proptest::prop_assert!((0.0..=1.0).contains(&route(&ROUTER, &text).confidence));
    }
}
