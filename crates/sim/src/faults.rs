//! What goes wrong, and what operators do, while work is running. Lost calls are with the actors that make them.

use std::time::Duration;

use heddle_model::settings::HostLists;
use heddle_model::{ApplicationId, Caller, Decommission, ExitStatus, Timestamp};

use crate::site::{LABEL, LEAVES};
use crate::world::{Checked, Event, World};

impl World {
    pub(crate) fn inject_fault(&mut self) -> Checked {
        if self.is_healing {
            return Ok(());
        }
        self.plan(0..4000, Event::Fault);
        self.summary.faults += 1;
        let node = self.random.usize(0..self.nodes.len());
        match self.random.u32(0..24) {
            // Some of these outlast the node's expiry.
            0..3 => self.nodes[node].cut_off_until = Timestamp(self.now.0 + self.random.u64(0..20_000)),
            3..5 => self.nodes[node].session = None,
            5 => self.shut_down(node),
            6..9 => self.nodes[node].is_healthy = self.random.bool(),
            9..11 => self.crash_manager()?,
            11..14 => self.refresh_queues()?,
            14..16 => self.decommission(node)?,
            16 => self.relabel(node, self.now.0.is_multiple_of(2))?,
            17 => drop(self.view()),
            _ => self.disturb_application()?,
        }
        Ok(())
    }

    pub(crate) fn heal(&mut self) -> Checked {
        self.is_healing = true;
        for node in &mut self.nodes {
            (node.cut_off_until, node.is_healthy) = (Timestamp(0), true);
        }
        self.step(|cluster| cluster.refresh_hosts(HostLists::default(), Decommission::Now))?;
        self.label_nodes()
    }

    /// The first node has the label, and no other.
    pub(crate) fn label_nodes(&mut self) -> Checked {
        (0..self.nodes.len()).try_for_each(|node| self.relabel(node, node == 0))
    }

    fn relabel(&mut self, node: usize, has_label: bool) -> Checked {
        let change = (self.nodes[node].id.clone(), has_label.then(|| LABEL.to_owned()).into_iter().collect());
        let result = self.step(|cluster| {
            cluster.add_labels(&[(LABEL.to_owned(), false)])?;
            cluster.replace_labels(vec![change], false)
        })?;
        result.map_err(|refusal| format!("a label was refused: {refusal}"))
    }

    fn refresh_queues(&mut self) -> Checked {
        let settings = self.site.settings(&mut self.random);
        self.step(|cluster| cluster.refresh_queues(&settings))?
            .map_err(|refusal| format!("a refresh failed: {refusal}"))
    }

    /// The list names this node alone, so the one excluded before may return.
    fn decommission(&mut self, node: usize) -> Checked {
        let hosts = HostLists { excluded: [(self.nodes[node].id.host.to_string(), None)].into(), ..Default::default() };
        let how = if self.random.bool() {
            Decommission::Gracefully(Some(Duration::from_secs(20)))
        } else {
            Decommission::Now
        };
        self.step(|cluster| cluster.refresh_hosts(hosts, how))
    }

    /// Some of these are refused, as for an application that has just ended.
    fn disturb_application(&mut self) -> Checked {
        let recent: Vec<ApplicationId> = self.acknowledged.iter().rev().take(8).copied().collect();
        let Some(id) = self.random.choice(recent) else { return Ok(()) };
        let attempt = self.manager.cluster.known_record(id).map_err(|lost| lost.message)?.current_attempt().clone();
        let (queue, priority) = (LEAVES[self.random.usize(0..LEAVES.len())], self.random.i32(0..9));
        match self.random.u32(0..5) {
            0 => drop(self.step(|cluster| cluster.kill(id, "killed".to_owned()))?),
            1 => drop(self.step(|cluster| cluster.fail_attempt(attempt.id, "failed".to_owned()))?),
            2 => drop(self.step(|cluster| cluster.move_application(id, queue, &Caller::named("ada")))?),
            3 => drop(self.step(|cluster| cluster.set_priority(id, priority, &Caller::named("ada")))?),
            _ => {
                if let Some(master) = attempt.master_container {
                    self.stop_process(self.node_index(&master.node), master.id, ExitStatus(137));
                }
            }
        }
        Ok(())
    }
}
