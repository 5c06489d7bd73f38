//! One suite for every back end, against real processes.
//!
//! It runs each case on what probing chooses and on each back end that this account can use, and says which those are.
//! As root it then runs itself again as an ordinary user. The binary also plays the parts in [`acts`].

mod accounting;
mod acts;
mod ending;
mod limits;
mod machine;
mod restart;
mod rig;
mod starting;

use std::process::ExitCode;
use std::sync::Arc;

use heddle_contain::{Backend, Options, Supervisor};
use libtest_mimic::{Arguments, Trial};

use rig::{Case, Rig};

fn main() -> ExitCode {
    heddle_contain::serve_keepers_if_asked();
    acts::play_if_asked();

    let mut trials = Vec::new();
    for backend in [None].into_iter().chain(Backend::ALL.map(Some)) {
        let name = backend.map_or("probed", Backend::name);
        let options = Options { backend, cgroup: None };
        match Supervisor::new(&options) {
            Ok(supervisor) => {
                eprintln!("user {} runs {name}: {}", machine::user_id(), supervisor.abilities());
                trials.extend(trials_for(name, Rig { supervisor, options }));
            }
            Err(error) => {
                assert!(!machine::offers(backend), "this account should be able to use {name}: {error}");
                eprintln!("user {} CANNOT RUN {name}: {error}", machine::user_id());
            }
        }
    }
    trials.extend(machine::cases().into_iter().map(|(name, run)| trial(format!("machine::{name}"), run)));
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn trials_for(backend: &str, rig: Rig) -> Vec<Trial> {
    let cases: [Vec<Case>; 5] =
        [starting::cases(), accounting::cases(&rig), limits::cases(&rig), ending::cases(), restart::cases(&rig)];
    let rig = Arc::new(rig);
    let bind = |(name, run): Case| {
        let rig = Arc::clone(&rig);
        trial(format!("{backend}::{name}"), move || run(&rig))
    };
    cases.into_iter().flatten().map(bind).collect()
}

fn trial(name: String, run: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, move || {
        run();
        Ok(())
    })
}
