//! Checks the asks and the changes to its blacklist that an AM sends.

use std::collections::{BTreeMap, BTreeSet};

use crate::ledger::AskName;
use crate::{Amounts, AppKey, AskFacts, Cluster, Constraint, Error, Locality, PartitionKey, Resources, text};

const MAX_ASKS_PER_APP: usize = 100_000;
/// In one ask, and on one blacklist.
const MAX_PLACES: usize = 100_000;
const MAX_PLACES_AMENDED: usize = 10 * MAX_PLACES;
const MAX_PLACE_BYTES: usize = 1024;
/// The most of one resource that an application may have pending. It leaves room to add up 30,000 such.
const MAX_PENDING: i64 = 1 << 48;

/// An ask as its AM sends it, for containers that are all alike. It replaces the one with the same priority and request id.
#[derive(Clone, Debug, Default)]
pub struct AskRequest {
    pub priority: i32,
    pub request_id: i64,
    pub size: Amounts,
    /// How many more, going by the answers that the AM has had.
    pub count: u32,
    pub label: Option<String>,
    pub locality: Locality,
    pub expected_run_ms: u64,
    pub scope: Scope,
    /// Allocation tags, which constraints count.
    pub tags: Vec<String>,
    pub constraint: Option<Constraint>,
    /// Makes its containers a gang, which is granted whole or not at all. 0 lets it wait for as long as it takes.
    pub gang_timeout_ms: Option<u64>,
    pub opportunistic: bool,
}

impl AskRequest {
    pub(crate) fn name(&self) -> AskName {
        (self.priority, self.request_id)
    }

    pub(crate) fn has_terms(&self) -> bool {
        !self.tags.is_empty() || self.constraint.is_some() || self.gang_timeout_ms.is_some()
    }
}

/// How much of the earlier ask a new one replaces. YARN's AMs send only the hosts and racks that have changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    Whole,
    /// All but the places that it does not name.
    KeepPlaces,
    /// Only the places that it names.
    OnlyPlaces,
}

impl Cluster {
    /// Fills each request that amends an ask with what it keeps of that ask.
    pub(crate) fn complete_amendments(&self, key: AppKey, requests: &mut [AskRequest]) -> Result<(), Error> {
        let mut places_kept = 0;
        for request in requests.iter_mut().filter(|request| request.scope != Scope::Whole) {
            let ask = self.asks.find(key, request.name()).map(|ask| &self.asks[ask]);
            if request.scope == Scope::OnlyPlaces {
                request.count = ask.map_or(0, |ask| ask.wanted);
            }
            let Some(ask) = ask else { continue };
            if request.scope == Scope::OnlyPlaces {
                (request.size, request.opportunistic) =
                    (self.settings.resources.name(&ask.facts.size), ask.opportunistic);
                request.label = Some(self.partitions[ask.facts.partition].name.to_string());
                (request.locality.strict, request.expected_run_ms) = (ask.locality.strict, ask.facts.expected_run_ms);
            }
            // A call that named one large ask over and over would otherwise copy it each time.
            places_kept += ask.locality.places.len();
            if places_kept > MAX_PLACES_AMENDED {
                return Err(Error::Invalid(format!("a call may amend asks of {MAX_PLACES_AMENDED} places in all")));
            }
            let named: BTreeSet<_> = request.locality.places.iter().map(|place| &place.name).collect();
            let kept = ask.locality.places.iter().filter(|place| place.count > 0 && !named.contains(&place.name));
            let kept: Vec<_> = kept.cloned().collect();
            request.locality.places.extend(kept);
        }
        Ok(())
    }

    /// A request that states no expected run time has its application's.
    pub(crate) fn inherit_expected_run(&self, key: AppKey, requests: &mut [AskRequest]) {
        for request in requests.iter_mut().filter(|request| request.expected_run_ms == 0) {
            request.expected_run_ms = self.apps[key].record.facts.expected_run_ms();
        }
    }

    /// Checks requests, and gives each as the facts of an ask.
    pub(crate) fn check_asks(&self, key: AppKey, requests: &[AskRequest]) -> Result<Vec<AskFacts>, Error> {
        let app = &self.apps[key];
        let is_new = |request: &&AskRequest| request.count > 0 && self.asks.find(key, request.name()).is_none();
        if self.asks.of_app(key).len() + requests.iter().filter(is_new).count() > MAX_ASKS_PER_APP {
            return Err(Error::Invalid(format!("an application may have at most {MAX_ASKS_PER_APP} open asks")));
        }
        let queue = self.queues.get(&app.record.facts.queue);
        let maximum = self.max_allocation(queue);
        let check = |request: &AskRequest| {
            let AskRequest { priority, request_id, count, expected_run_ms, .. } = *request;
            if request.opportunistic && request.has_terms() {
                return Err(Error::Invalid("an opportunistic ask can have no tag, constraint or gang".into()));
            }
            // Giving an ask up must work even if its size or label is no longer allowed.
            let (mut size, mut partition) = (Resources::ZERO, PartitionKey::DEFAULT);
            if count > 0 {
                size = self.settings.resources.container_size(&request.size, &maximum)?;
                partition = self.ask_partition(queue, request.label.as_deref().or(app.label.as_deref()))?;
                check_locality(&request.locality, request.scope)?;
            }
            if count > i32::MAX as u32 {
                return Err(Error::InvalidResource(format!("{count} containers are too many to count")));
            }
            Ok(AskFacts { app: key, priority, request_id, size, partition, expected_run_ms, master: false, node: None })
        };
        let asks = requests.iter().map(check).collect::<Result<Vec<_>, _>>()?;
        self.check_pending(key, asks.iter().zip(requests.iter().map(|request| request.count)))?;
        Ok(asks)
    }

    /// Refuses asks, each with its count, that would take the sums of what is pending near an overflow.
    fn check_pending<'a>(&self, key: AppKey, asks: impl Iterator<Item = (&'a AskFacts, u32)>) -> Result<(), Error> {
        let latest: BTreeMap<_, _> = asks.map(|(ask, count)| (ask.name(), (ask, count))).collect();
        let replaced = latest.keys().filter_map(|&name| self.asks.find(key, name)).map(|ask| &self.asks[ask]);
        let staying = self.asks.pending_for(key) - replaced.map(|ask| ask.facts.size * ask.count.into()).sum();
        for (index, kind) in self.settings.resources.0.iter().enumerate() {
            let asked = latest.values().map(|(ask, count)| ask.size.0[index].saturating_mul((*count).into()));
            let asked = asked.fold(0, i64::saturating_add);
            if asked > 0 && asked.saturating_add(staying.0[index]) > MAX_PENDING {
                let name = &kind.name;
                return Err(Error::InvalidResource(format!(
                    "an application may wait for at most {MAX_PENDING} {name}"
                )));
            }
        }
        Ok(())
    }

    /// The application's blacklist after these additions and removals, if there are any.
    pub(crate) fn check_blacklist(
        &self,
        key: AppKey,
        add: &[String],
        remove: &[String],
    ) -> Result<Option<BTreeSet<String>>, Error> {
        if add.is_empty() && remove.is_empty() {
            return Ok(None);
        }
        let mut places = self.apps[key].blacklist.clone();
        check_places("the blacklist", places.len() + add.len(), add.iter())?;
        places.extend(add.iter().cloned());
        for place in remove {
            places.remove(place);
        }
        Ok(Some(places))
    }
}

/// An amendment can be left with no place by grants that its AM has yet to hear of.
fn check_locality(Locality { places, strict }: &Locality, scope: Scope) -> Result<(), Error> {
    if *strict && scope == Scope::Whole && places.iter().all(|place| place.count == 0) {
        return Err(Error::Invalid("a strict ask must name a host or a rack, with a count".into()));
    }
    check_places("an ask", places.len(), places.iter().map(|place| &place.name))
}

fn check_places<'a>(owner: &str, total: usize, mut names: impl Iterator<Item = &'a String>) -> Result<(), Error> {
    if total > MAX_PLACES {
        return Err(Error::Invalid(format!("{owner} may name at most {MAX_PLACES} hosts and racks")));
    }
    names.try_for_each(|name| match name.as_str() {
        "" | "*" => Err(Error::Invalid(format!("{owner} cannot name {name:?} as a host or rack"))),
        _ => text::bounded("the name of a host or rack", name, MAX_PLACE_BYTES),
    })
}
