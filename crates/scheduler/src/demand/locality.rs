//! A demand's host and rack rows.
//!
//! A row with containers outstanding is either *open*, which means that its place may have room, or *watched*, which
//! means that it had none and is opened again when one of its nodes gains some. So no full place is looked at twice.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;

use heddle_model::{Ask, Place, Timestamp};

use super::{Count, Demand};
use crate::Scheduler;
use crate::index::Key;
use crate::node::Node;

#[derive(Default)]
pub(crate) struct Locality {
    /// Hosts, then racks.
    pub levels: [Level; 2],
    /// It may run only where its rows say.
    pub strict: bool,
    /// When each level's wait ends. The waits start when the demand first finds its hosts full.
    pub waits: Option<[Timestamp; 2]>,
}

pub(crate) const HOSTS: usize = 0;
pub(crate) const RACKS: usize = 1;

#[derive(Default)]
pub(crate) struct Level {
    pub rows: BTreeMap<Arc<str>, Row>,
    pub open: BTreeSet<Arc<str>>,
    /// The sum over the rows.
    pub outstanding: u64,
    /// The place last used. The next is the one after it, so that grants spread over the rows.
    cursor: Option<Arc<str>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Row {
    pub count: Count,
    /// A rack that is named only because its hosts are.
    pub forbidden: bool,
    pub watched: bool,
}

impl Row {
    pub fn is_wanted(&self) -> bool {
        self.count.outstanding() > 0 && !self.forbidden
    }

    pub fn is_open(&self) -> bool {
        self.is_wanted() && !self.watched
    }
}

fn level_of(place: &str) -> usize {
    if place.starts_with('/') { RACKS } else { HOSTS }
}

impl Locality {
    pub fn wants(&self, place: &str) -> bool {
        self.levels[level_of(place)].rows.get(place).is_some_and(Row::is_wanted)
    }

    /// Whether some of `total` containers name no place, and so have nothing to wait for.
    pub fn leaves_some_free(&self, total: u32) -> bool {
        !self.strict && self.levels.iter().all(|level| level.outstanding < total.into())
    }

    pub fn wanted_places(&self, level: usize) -> impl Iterator<Item = &Arc<str>> {
        self.levels[level].rows.iter().filter(|(_, row)| row.is_wanted()).map(|(place, _)| place)
    }
}

impl Scheduler {
    pub(super) fn set_relaxed(&mut self, key: Key<Demand>, relaxed: bool) {
        let locality = &mut self.demands[key].locality;
        if !relaxed || locality.is_some() {
            locality.get_or_insert_default().strict = !relaxed;
        }
    }

    pub(super) fn set_row(&mut self, key: Key<Demand>, ask: &Ask, count: u32) {
        let (Place::Host(place) | Place::Rack(place)) = &ask.place else { return };
        self.change_row(key, place, |row| {
            row.count.asked = count;
            row.forbidden = level_of(place) == RACKS && !ask.relax_locality;
        });
    }

    /// Changes a row, and removes it if it is spent.
    pub(super) fn change_row(&mut self, key: Key<Demand>, place: &Arc<str>, change: impl FnOnce(&mut Row)) {
        let demand = &mut self.demands[key];
        let level = &mut demand.locality.get_or_insert_default().levels[level_of(place)];
        let rows_before = level.rows.len();
        let row = level.rows.entry(place.clone()).or_default();
        let before = *row;
        change(row);
        row.watched &= row.is_wanted();
        let after = *row;
        level.outstanding =
            level.outstanding + u64::from(after.count.outstanding()) - u64::from(before.count.outstanding());
        match (before.is_open(), after.is_open()) {
            (false, true) => level.open.insert(place.clone()),
            (true, false) => level.open.remove(place),
            _ => false,
        };
        if after.count.is_spent() {
            level.rows.remove(place);
        }
        if before.watched && !after.watched {
            self.sleepers.by_place.remove(&(place.clone(), key));
        }
        let rows = &mut self.applications[demand.application].rows;
        *rows = *rows + level.rows.len() - rows_before;
    }

    /// Counts a grant against the rows that name its node, and returns them.
    pub(super) fn count_rows(&mut self, key: Key<Demand>, node: Key<Node>) -> [Option<Arc<str>>; 2] {
        let (Some(locality), node) = (&self.demands[key].locality, &self.nodes[node]) else { return [None, None] };
        let rows = [(HOSTS, &node.id.host), (RACKS, &node.rack)].map(|(level, place)| {
            let row = locality.levels[level].rows.get(place);
            row.filter(|row| row.count.outstanding() > 0).map(|_| place.clone())
        });
        for place in rows.iter().flatten() {
            self.change_row(key, place, |row| row.count.undelivered += 1);
        }
        rows
    }

    /// For when something besides room has changed which nodes will do.
    pub(super) fn reopen_rows(&mut self, key: Key<Demand>) {
        for place in self.watched_places(key) {
            self.change_row(key, &place, |row| row.watched = false);
        }
    }

    pub(super) fn forget_rows(&mut self, key: Key<Demand>) {
        let Some(locality) = &self.demands[key].locality else { return };
        let rows: usize = locality.levels.iter().map(|level| level.rows.len()).sum();
        self.applications[self.demands[key].application].rows -= rows;
        for place in self.watched_places(key) {
            self.sleepers.by_place.remove(&(place, key));
        }
    }

    pub(crate) fn watched_places(&self, key: Key<Demand>) -> Vec<Arc<str>> {
        let levels = self.demands[key].locality.iter().flat_map(|locality| &locality.levels);
        levels.flat_map(|level| &level.rows).filter(|(_, row)| row.watched).map(|(place, _)| place.clone()).collect()
    }

    /// Containers that are added to a demand whose wait is over get a wait of their own.
    pub(super) fn renew_locality_wait(&mut self, key: Key<Demand>) {
        if let Some(locality) = &mut self.demands[key].locality {
            locality.waits.take_if(|waits| waits[RACKS] <= self.now);
        }
    }

    /// A node with room in one of the level's open places. Places that prove full are watched instead.
    pub(super) fn preferred_node(&mut self, key: Key<Demand>, level: usize) -> Option<Key<Node>> {
        loop {
            let demand = &self.demands[key];
            let Level { open, cursor, .. } = &demand.locality.as_ref()?.levels[level];
            let after_cursor = cursor.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
            let place = open.range::<str, _>((after_cursor, Bound::Unbounded)).next().or(open.first())?.clone();
            let found = self.roomiest_in(&place, demand);
            let level = &mut self.demands[key].locality.as_mut()?.levels[level];
            if found.is_some() {
                level.cursor = Some(place);
                return found;
            }
            level.open.remove(&place);
            level.rows.get_mut(&place)?.watched = true;
            self.sleepers.by_place.insert((place, key));
        }
    }

    /// Until when the demand holds out for this level, having found it full. It does not wait for places that have no
    /// node that could ever serve it, nor for hosts while some of its containers name only racks.
    pub(super) fn wait_for_level(&mut self, key: Key<Demand>, level: usize) -> Option<Timestamp> {
        let demand = &self.demands[key];
        let locality = demand.locality.as_ref()?;
        let mut end = self.now;
        let waits = locality.waits.unwrap_or_else(|| {
            [HOSTS, RACKS].map(|level| {
                let mut nodes = locality.wanted_places(level).filter_map(|place| self.places.get(place)).flatten();
                if nodes.any(|node| self.could_ever_serve(demand, *node)) {
                    end = end + self.settings.locality_wait;
                }
                end
            })
        });
        let [hosts, racks] = locality.levels.each_ref().map(|level| level.outstanding);
        let total = u64::from(demand.count.outstanding());
        let is_named = if level == HOSTS { hosts >= total.min(racks).max(1) } else { racks > 0 };
        self.demands[key].locality.as_mut()?.waits = Some(waits);
        (is_named && waits[level] > self.now).then_some(waits[level])
    }
}
