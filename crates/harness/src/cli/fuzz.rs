//! Seeded fuzzing of what reads the CLIs' output.

use std::collections::BTreeMap;

use proptest::prelude::*;
use reeve_core::provider::Provider;
use reeve_gateway::Prices;
use reeve_testkit::garbled_events;
use serde_json::Value;

use super::events::Event;
use super::official_cli;
use crate::LoginGrant;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

    #[test]
    fn a_cli_has_succeeded_only_if_it_says_so(events in garbled_events(), noise in ".{0,40}") {
        for provider in [Provider::Claude, Provider::Codex, Provider::Gemini] {
            let cli = official_cli(provider).unwrap();
            let mut reader = cli.reader();
            let grant = LoginGrant::new(cli.about().login.unwrap(), "dummy-token".to_owned(), Value::Null);
            grant.begin_launch(None);
            for line in events.iter().map(Value::to_string).chain([noise.clone()]) {
                let says_so = line.contains(r#""result""#) || line.contains("turn.completed");
                let succeeded = reader.read(&grant.read_output(&line)).iter().any(|event| matches!(event, Event::Verdict(Ok(_))));
                prop_assert!(says_so || !succeeded);
            }
            grant.read_failure(&format!("hit your usage limit, exhausted your; again at {noise} reset after {noise}"), &noise);
            grant.charges(&Prices::new(provider, BTreeMap::new(), "nowhere".as_ref()), "m");
        }
    }
}
