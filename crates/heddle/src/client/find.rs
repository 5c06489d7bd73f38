//! From what a user typed to one application.

use anyhow::{Result, bail};
use heddle_api::own::Found;
use heddle_api::{Client, escaped};
use heddle_model::{ApplicationId, AttemptId};

const MOST_CANDIDATES_SHOWN: usize = 5;

/// Takes an id, the end of one, or a name. A name means the application that is running, or else the latest.
pub fn application(manager: &Client, text: &str) -> Result<ApplicationId> {
    let text = text.trim();
    if let Ok(id) = text.parse().or_else(|_| text.parse().map(|attempt: AttemptId| attempt.application)) {
        return Ok(id);
    }
    choose(text, &manager.get(&format!("/heddle/v1/apps/find?text={}", escaped(text)))?)
}

fn choose(text: &str, found: &Found) -> Result<ApplicationId> {
    let live = found.by_name.iter().filter(|(_, state)| !state.is_final());
    let mut candidates: Vec<_> = live.map(|(id, _)| *id).collect();
    if candidates.is_empty() {
        candidates.extend(found.by_name.last().map(|(id, _)| *id));
    }
    candidates.extend(&found.by_id);
    candidates.dedup();
    match candidates[..] {
        [] => bail!("no application has the id or name {text:?}; see `heddle apps --all`"),
        [only] => Ok(only),
        _ => {
            let some: Vec<_> = candidates.iter().take(MOST_CANDIDATES_SHOWN).map(ToString::to_string).collect();
            bail!("{text:?} fits {} applications; give a whole id, such as {}", candidates.len(), some.join(" or "))
        }
    }
}

#[cfg(test)]
mod tests {
    use heddle_model::ApplicationState::{Finished, Running};

    use super::*;

    #[test]
    fn a_name_means_the_live_application_and_doubt_is_an_error() {
        let id = |sequence| ApplicationId { cluster_timestamp: 1, sequence };
        let chosen =
            |by_id: &[_], by_name: &[_]| choose("x", &Found { by_id: by_id.into(), by_name: by_name.into() }).ok();
        assert_eq!(chosen(&[], &[(id(1), Running), (id(2), Finished)]), Some(id(1)));
        assert_eq!(chosen(&[], &[(id(1), Finished), (id(2), Finished)]), Some(id(2)));
        assert_eq!(chosen(&[], &[(id(1), Running), (id(2), Running)]), None);
        assert_eq!(chosen(&[id(3)], &[(id(1), Running)]), None);
        assert_eq!(chosen(&[], &[]), None);
    }
}
