//! The manager's delegation tokens.

use std::time::Duration;

use heddle_model::{Delegation, Secret};

use crate::rig::Rig;

const TERM: Duration = Duration::from_secs(10);

fn issue(rig: &mut Rig) -> Delegation {
    let issued = rig.step(|cluster| cluster.issue_delegation("ada", "rm".into(), Secret::default(), [TERM, TERM * 2]));
    issued.unwrap().delegation.clone()
}

#[test]
fn a_token_outlives_a_restart_but_not_its_term_or_its_life_and_leaves_no_record() {
    let mut rig = Rig::new(0);
    let (lapsing, renewed) = (issue(&mut rig), issue(&mut rig));
    rig.wait(8, &[]);
    rig.step(|cluster| cluster.renew_delegation(&renewed, TERM)).unwrap();
    rig.restart();
    assert!(rig.cluster.delegation(&lapsing).is_ok());
    assert!(rig.cluster.delegation(&Delegation { owner: "bob".into(), ..lapsing.clone() }).is_err());
    assert!(issue(&mut rig).sequence > renewed.sequence);

    rig.wait(5, &[]);
    assert!(rig.step(|cluster| cluster.renew_delegation(&lapsing, TERM)).is_err());
    assert_eq!(rig.step(|cluster| cluster.renew_delegation(&renewed, TERM)), Ok(renewed.ends_at));
    rig.wait(6, &[]);
    assert!(rig.cluster.delegation(&renewed).is_err());
    assert!(!rig.disk.keys().any(|key| key.starts_with("token/")));
}
