//! Users who submit applications.

use std::sync::Arc;
use std::time::Duration;

use heddle_model::{Ask, Caller, LaunchSpec, Master, MasterSpec, RefusalKind, Resource, Submission};

use crate::site::LEAVES;
use crate::world::{Checked, Event, World};

const USERS: [&str; 3] = ["ada", "bo", "cy"];

impl World {
    pub(crate) fn submit(&mut self) -> Checked {
        if self.is_healing {
            return Ok(());
        }
        self.plan(0..6000, Event::Submit);
        let id = self.step(|cluster| cluster.new_application_id())?;
        let random = &mut self.random;
        let is_unmanaged = random.u32(0..8) == 0;
        let spec =
            MasterSpec { asks: vec![Ask::anywhere(0, Resource::new(1024, 1), 1)], launch: LaunchSpec::default() };
        let submission = Submission {
            queue: Some(LEAVES[random.usize(0..LEAVES.len())].to_owned()),
            priority: Some(random.i32(0..3)),
            keep_containers: random.u32(0..4) == 0,
            failure_window: random.bool().then_some(Duration::from_secs(30)),
            lifetime: (random.u32(0..10) == 0).then_some(Duration::from_secs(20)),
            ..Submission::new(id, if is_unmanaged { Master::Unmanaged } else { Master::Launched(Arc::new(spec)) })
        };
        let caller = Caller::named(USERS[random.usize(0..USERS.len())]);
        // The second time stands for a client whose first answer was lost.
        for _ in 0..1 + u32::from(self.strikes(10)) {
            let submitted = |cluster: &mut heddle_cluster::Cluster| {
                cluster.submit(&caller, submission.clone()).map(|()| cluster.pending_commit())
            };
            match self.step(submitted)? {
                Ok(Some(commit)) => self.manager.replies.push((commit, id)),
                Ok(None) => drop(self.acknowledged.insert(id)),
                Err(refusal) if refusal.kind == RefusalKind::Unavailable => return Ok(()),
                Err(refusal) => return Err(format!("{id} was refused: {refusal}")),
            }
        }
        self.summary.applications += 1;
        if is_unmanaged {
            self.start_master(id.attempt(1), None);
        }
        Ok(())
    }
}
