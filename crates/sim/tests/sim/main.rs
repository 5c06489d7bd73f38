use heddle_sim::{Run, Sabotage};

#[test]
fn a_quick_batch_of_seeds_keeps_every_invariant_and_drains() {
    let summaries: Vec<_> =
        (0..8).map(|seed| Run::new(seed).execute().unwrap_or_else(|failure| panic!("{failure}"))).collect();
    assert!(summaries.iter().all(|run| run.containers > 100 && run.faults > 100), "{summaries:?}");
    assert!(summaries.iter().any(|run| run.preemptions > 0) && summaries.iter().any(|run| run.restarts > 0));
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(Run::new(100).execute().unwrap(), Run::new(100).execute().unwrap());
}

#[test]
fn the_checks_catch_faults_that_are_put_in() {
    for (sabotage, symptoms) in [
        (Sabotage::LyingStore, &["before it was stored", "is lost"][..]),
        (Sabotage::EarlyRelease, &[" MB: ", "while it still runs"]),
        (Sabotage::RepeatedEpoch, &["twice", "disagree", "does not agree", "says"]),
    ] {
        let failure = (0..20).find_map(|seed| Run { sabotage: Some(sabotage), ..Run::new(seed) }.execute().err());
        let problem = failure.unwrap_or_else(|| panic!("{sabotage:?} went unnoticed")).problem;
        assert!(symptoms.iter().any(|symptom| problem.contains(symptom)), "{sabotage:?}: {problem}");
    }
}
