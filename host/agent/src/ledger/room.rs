//! Owns who has the node's memory, vcores and devices, and who waits for them: YARN's `ContainerScheduler`. It does no
//! I/O.
//!
//! The manager counts a container's room as free once it is released, and knows nothing of what opportunistic containers
//! take. Here room is free only when the processes that had it are gone.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use heddle_core::ContainerId;
use heddle_proto::v1;

use crate::system::devices::Assigned;

pub struct Room {
    size: v1::Resources,
    free_devices: Assigned,
    queue_limit: usize,
    /// In the order in which they started.
    holders: Vec<Holder>,
    waiting: VecDeque<Need>,
}

#[derive(Clone)]
pub struct Need {
    pub id: ContainerId,
    pub size: v1::Resources,
    pub opportunistic: bool,
    /// The devices that the manager chose for it.
    pub named: Assigned,
}

struct Holder {
    need: Need,
    devices: Assigned,
    dying: bool,
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    Start(ContainerId, Assigned),
    /// An opportunistic container must make way.
    Evict(ContainerId),
    QueueFull(ContainerId),
    /// It wants more devices than the node has, or some that it does not have.
    Impossible(ContainerId),
}

/// What some containers take together.
#[derive(Default)]
struct Sum(BTreeMap<String, i64>);

const MEMORY: &str = "memory-mb";
const VCORES: &str = "vcores";

fn amounts(size: &v1::Resources) -> impl Iterator<Item = (&str, i64)> {
    let others = size.others.iter().map(|(name, &amount)| (name.as_str(), amount));
    [(MEMORY, size.memory_mb), (VCORES, size.vcores)].into_iter().chain(others)
}

fn has(devices: &Assigned, resource: &str, index: u32) -> bool {
    devices.get(resource).is_some_and(|indexes| indexes.contains(&index))
}

impl Sum {
    fn of<'a>(needs: impl Iterator<Item = &'a Need>) -> Sum {
        let mut sum = Sum::default();
        needs.for_each(|need| sum.add(need, 1));
        sum
    }

    fn add(&mut self, need: &Need, sign: i64) {
        for (name, amount) in amounts(&need.size) {
            match self.0.get_mut(name) {
                Some(total) => *total = total.saturating_add(sign * amount),
                None => _ = self.0.insert(name.to_owned(), sign * amount),
            }
        }
    }

    /// Whether `size` is passed in any resource of which `need` has some.
    fn is_over(&self, size: &v1::Resources, need: &Need, counts: impl Fn(&str) -> bool) -> bool {
        let limit = |name| amounts(size).find(|&(other, _)| other == name).map_or(0, |(_, amount)| amount);
        amounts(&need.size)
            .any(|(name, amount)| amount > 0 && counts(name) && self.0.get(name).is_some_and(|&sum| sum > limit(name)))
    }
}

impl Room {
    pub fn new(size: v1::Resources, devices: Assigned, queue_limit: usize) -> Room {
        Room { size, free_devices: devices, queue_limit, holders: Vec::new(), waiting: VecDeque::new() }
    }

    // Each of these is to be followed by `settle`.

    pub fn size(&self) -> &v1::Resources {
        &self.size
    }

    /// With opportunistic containers, and those that are dying.
    pub fn held(&self) -> v1::Resources {
        let Sum(mut others) = Sum::of(self.holders.iter().map(|holder| &holder.need));
        let [memory_mb, vcores] = [MEMORY, VCORES].map(|name| others.remove(name).unwrap_or(0));
        v1::Resources { memory_mb, vcores, others }
    }

    /// Those that have devices.
    pub fn held_devices(&self) -> impl Iterator<Item = (ContainerId, &Assigned)> {
        self.holders.iter().filter(|holder| !holder.devices.is_empty()).map(|holder| (holder.need.id, &holder.devices))
    }

    pub fn set_size(&mut self, size: v1::Resources) {
        self.size = size;
    }

    pub fn set_queue_limit(&mut self, limit: usize) {
        self.queue_limit = limit;
    }

    pub fn wait(&mut self, need: Need) {
        self.waiting.push_back(need);
    }

    /// Also for a container that an earlier agent started.
    pub fn take(&mut self, need: Need, devices: Assigned) {
        for (resource, taken) in &devices {
            self.free_devices
                .get_mut(resource)
                .into_iter()
                .for_each(|free| free.retain(|index| !taken.contains(index)));
        }
        self.holders.push(Holder { need, devices, dying: false });
    }

    pub fn update(&mut self, need: &Need) {
        let all = self.holders.iter_mut().map(|holder| &mut holder.need).chain(&mut self.waiting);
        all.filter(|known| known.id == need.id).for_each(|known| *known = need.clone());
    }

    pub fn stop(&mut self, id: ContainerId) {
        self.waiting.retain(|need| need.id != id);
        self.holders.iter_mut().filter(|holder| holder.need.id == id).for_each(|holder| holder.dying = true);
    }

    pub fn release(&mut self, id: ContainerId) {
        self.waiting.retain(|need| need.id != id);
        for (resource, indexes) in
            self.holders.extract_if(.., |holder| holder.need.id == id).flat_map(|holder| holder.devices)
        {
            if let Some(free) = self.free_devices.get_mut(&resource) {
                free.extend(indexes);
                free.sort();
            }
        }
    }

    /// Guaranteed containers go first, and opportunistic ones in their order of arrival.
    pub fn settle(&mut self) -> Vec<Decision> {
        let promised = self.promised();
        let mut decisions = self.evict_from(&promised);
        decisions.extend(self.evict_opportunistic());
        let (guaranteed, opportunistic): (Vec<_>, _) = self.waiting.drain(..).partition(|need| !need.opportunistic);
        let mut queued = 0;
        for need in guaranteed.into_iter().chain(opportunistic) {
            if !self.could_have_devices(&need) {
                decisions.push(Decision::Impossible(need.id));
            } else if (!need.opportunistic || self.waiting.is_empty())
                && self.has_room(&need)
                && let Some(devices) = self.choose_devices(&need, &promised)
            {
                decisions.push(self.start(need, devices));
            } else if need.opportunistic && queued >= self.queue_limit {
                decisions.push(Decision::QueueFull(need.id));
            } else {
                queued += usize::from(need.opportunistic);
                self.waiting.push_back(need);
            }
        }
        decisions
    }

    /// The devices of `resource` that the manager chose for `need`, unless it knew too little to choose: one of them
    /// may be with a guaranteed container to which the agent gave it, and which could keep it for good.
    fn named<'a>(&self, need: &'a Need, resource: &str) -> Option<&'a Vec<u32>> {
        let named = need.named.get(resource)?;
        let is_whole = need.size.others.get(resource) == Some(&(BTreeSet::from_iter(named).len() as i64));
        let is_in_the_way = |holder: &Holder| {
            let held = holder.devices.get(resource);
            let is_unforeseen = !holder.dying && !holder.need.opportunistic && held != holder.need.named.get(resource);
            is_unforeseen && held.is_some_and(|held| held.iter().any(|index| named.contains(index)))
        };
        (is_whole && !self.holders.iter().any(is_in_the_way)).then_some(named)
    }

    /// The devices that guaranteed containers wait for by name.
    fn promised(&self) -> Assigned {
        let mut promised = Assigned::new();
        for need in self.waiting.iter().filter(|need| !need.opportunistic) {
            for resource in need.named.keys() {
                promised.entry(resource.clone()).or_default().extend(self.named(need, resource).into_iter().flatten());
            }
        }
        promised
    }

    fn evict_from(&mut self, promised: &Assigned) -> Vec<Decision> {
        let mut evicted = Vec::new();
        for holder in self.holders.iter_mut().filter(|holder| holder.need.opportunistic && !holder.dying) {
            let is_wanted = |(resource, held): (&String, &Vec<u32>)| held.iter().any(|&it| has(promised, resource, it));
            if holder.devices.iter().any(is_wanted) {
                holder.dying = true;
                evicted.push(Decision::Evict(holder.need.id));
            }
        }
        evicted
    }

    /// The youngest go first, since they have least to lose.
    fn evict_opportunistic(&mut self) -> Vec<Decision> {
        if !self.holders.iter().any(|holder| holder.need.opportunistic) {
            return Vec::new();
        }
        let staying = self.holders.iter().filter(|holder| !holder.dying).map(|holder| &holder.need);
        let mut sum = Sum::of(staying.chain(self.waiting.iter().filter(|need| !need.opportunistic)));
        let mut evicted = Vec::new();
        for holder in self.holders.iter_mut().rev().filter(|holder| holder.need.opportunistic && !holder.dying) {
            if sum.is_over(&self.size, &holder.need, |_| true) {
                holder.dying = true;
                sum.add(&holder.need, -1);
                evicted.push(Decision::Evict(holder.need.id));
            }
        }
        evicted
    }

    fn has_room(&self, need: &Need) -> bool {
        let sum = || Sum::of(self.holders.iter().map(|holder| &holder.need).chain([need]));
        let is_blocked = match need.opportunistic {
            true => sum().is_over(&self.size, need, |_| true),
            // The manager may grant more than the node has, and then only the dying are worth waiting for.
            false => self.holders.iter().any(|it| it.dying) && sum().is_over(&self.size, need, |name| name == MEMORY),
        };
        !is_blocked
    }

    /// Whether the node has them, free or not.
    fn could_have_devices(&self, need: &Need) -> bool {
        let exists = |resource: &str, index: u32| {
            has(&self.free_devices, resource, index) || self.holders.iter().any(|it| has(&it.devices, resource, index))
        };
        let has_enough = |(resource, free): (&String, &Vec<u32>)| {
            let held = self.holders.iter().filter_map(|holder| holder.devices.get(resource)).map(Vec::len);
            need.size.others.get(resource).is_none_or(|&count| count as usize <= free.len() + held.sum::<usize>())
        };
        need.named.iter().all(|(resource, named)| named.iter().all(|&index| exists(resource, index)))
            && self.free_devices.iter().all(has_enough)
    }

    /// Those that the manager chose, or else the lowest that are promised to no one. `None` while any is not free.
    fn choose_devices(&self, need: &Need, promised: &Assigned) -> Option<Assigned> {
        let mut chosen = Assigned::new();
        for (resource, free) in &self.free_devices {
            let Some(&count) = need.size.others.get(resource).filter(|&&count| count > 0) else { continue };
            let indexes: Vec<_> = match self.named(need, resource) {
                Some(named) => named.iter().copied().filter(|index| free.contains(index)).collect(),
                None => free.iter().copied().filter(|&it| !has(promised, resource, it)).take(count as usize).collect(),
            };
            if indexes.len() != count as usize {
                return None;
            }
            chosen.insert(resource.clone(), indexes);
        }
        Some(chosen)
    }

    fn start(&mut self, need: Need, devices: Assigned) -> Decision {
        let id = need.id;
        self.take(need, devices.clone());
        Decision::Start(id, devices)
    }
}

#[cfg(test)]
mod tests {
    use super::Decision::*;
    use super::*;

    fn id(number: u32) -> ContainerId {
        format!("container_1_0001_01_{number:06}").parse().unwrap()
    }

    fn size(memory_mb: i64, gpus: i64) -> v1::Resources {
        v1::Resources { memory_mb, vcores: 0, others: [("gpu".into(), gpus)].into() }
    }

    fn arrive(room: &mut Room, number: u32, size: v1::Resources, opportunistic: bool) -> Vec<Decision> {
        room.wait(Need { id: id(number), size, opportunistic, named: Assigned::new() });
        room.settle()
    }

    fn gpus(indexes: &[u32]) -> Assigned {
        Assigned::from([("gpu".into(), indexes.into())])
    }

    fn arrive_for(room: &mut Room, number: u32, named: &[u32]) -> Vec<Decision> {
        room.wait(Need { id: id(number), size: size(1, named.len() as i64), opportunistic: false, named: gpus(named) });
        room.settle()
    }

    fn start(number: u32) -> Decision {
        Start(id(number), Assigned::new())
    }

    #[test]
    fn the_youngest_opportunistic_containers_make_way_and_no_more() {
        let mut room = Room::new(size(4, 0), Assigned::new(), 1);
        (1..=4).for_each(|number| assert_eq!(arrive(&mut room, number, size(1, 0), true), [start(number)]));
        assert_eq!(arrive(&mut room, 5, size(1, 0), true), []);
        assert_eq!(arrive(&mut room, 6, size(1, 0), true), [QueueFull(id(6))]);
        assert_eq!(arrive(&mut room, 7, size(2, 0), false), [Evict(id(4)), Evict(id(3))]);

        room.release(id(4));
        assert_eq!(room.settle(), [], "the one in the queue does not take the room");
        room.release(id(3));
        assert_eq!(room.settle(), [start(7)]);
        room.update(&Need { id: id(5), size: size(1, 0), opportunistic: false, named: Assigned::new() });
        assert_eq!(room.settle(), [Evict(id(2))]);
    }

    #[test]
    fn a_device_is_given_out_again_only_when_its_holder_has_gone() {
        let mut room = Room::new(size(9, 2), gpus(&[3, 5]), 0);
        assert_eq!(arrive(&mut room, 1, size(1, 1), false), [Start(id(1), gpus(&[3]))]);
        assert_eq!(arrive(&mut room, 2, size(1, 3), false), [Impossible(id(2))]);
        room.stop(id(1));
        assert_eq!(arrive(&mut room, 3, size(1, 2), false), []);
        assert_eq!(arrive(&mut room, 4, size(1, 0), false), [start(4)]);
        room.release(id(1));
        assert_eq!(room.settle(), [Start(id(3), gpus(&[3, 5]))]);
    }

    #[test]
    fn the_managers_choice_is_waited_for_and_kept_from_others() {
        let mut room = Room::new(size(9, 4), gpus(&[0, 1, 2, 3]), 1);
        assert_eq!(arrive_for(&mut room, 1, &[1]), [Start(id(1), gpus(&[1]))]);
        assert_eq!(arrive_for(&mut room, 2, &[7]), [Impossible(id(2))]);
        assert_eq!(arrive_for(&mut room, 3, &[0, 1]), [], "the order to kill its holder may come later");
        assert_eq!(arrive(&mut room, 4, size(1, 1), false), [Start(id(4), gpus(&[2]))]);
        room.release(id(1));
        assert_eq!(room.settle(), [Start(id(3), gpus(&[0, 1]))]);
    }

    #[test]
    fn a_device_that_the_agent_gave_out_is_taken_back_only_from_an_opportunistic_container() {
        let mut room = Room::new(size(9, 4), gpus(&[0, 1, 2, 3]), 1);
        assert_eq!(arrive(&mut room, 1, size(1, 1), true), [Start(id(1), gpus(&[0]))]);
        assert_eq!(arrive(&mut room, 2, size(1, 1), false), [Start(id(2), gpus(&[1]))]);
        assert_eq!(arrive_for(&mut room, 3, &[1]), [Start(id(3), gpus(&[2]))]);
        assert_eq!(arrive_for(&mut room, 4, &[0]), [Evict(id(1))]);
        room.release(id(1));
        assert_eq!(room.settle(), [Start(id(4), gpus(&[0]))]);
    }

    #[test]
    fn what_the_manager_overcommits_does_not_wait() {
        let mut room = Room::new(size(1, 0), Assigned::new(), 0);
        (1..=2).for_each(|number| assert_eq!(arrive(&mut room, number, size(1, 0), false), [start(number)]));
    }
}
