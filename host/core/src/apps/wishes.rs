//! Turns what an AM wishes for into asks and a blacklist.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::ledger::Ask;
use crate::{Amounts, AppKey, AskFacts, Cluster, Constraint, Error, Locality, PartitionKey, Resources, Terms, text};

const MAX_ASKS_PER_APP: usize = 100_000;
/// In one ask, and on one blacklist.
const MAX_PLACES: usize = 100_000;
const MAX_PLACES_AMENDED: usize = 10 * MAX_PLACES;
const MAX_PLACE_BYTES: usize = 1024;
/// The most of one resource that an application may have pending. It leaves room to add up 30,000 such.
const MAX_PENDING: i64 = 1 << 48;

/// A wish for containers that are all alike. It replaces the one with the same priority and request id.
#[derive(Clone, Debug, Default)]
pub struct Wish {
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

/// How much of the earlier wish a wish replaces. YARN's AMs send only the hosts and racks that have changed.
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
    /// Fills each wish that amends an ask with what it keeps of that ask.
    pub(crate) fn complete_amendments(&self, key: AppKey, wishes: &mut [Wish]) -> Result<(), Error> {
        let mut places_kept = 0;
        for wish in wishes.iter_mut().filter(|wish| wish.scope != Scope::Whole) {
            let ask = self.apps[key].asks.get(&(wish.priority, wish.request_id)).map(|&ask| &self.asks[ask]);
            if wish.scope == Scope::OnlyPlaces {
                wish.count = ask.map_or(0, |ask| ask.wanted);
            }
            let Some(ask) = ask else { continue };
            if wish.scope == Scope::OnlyPlaces {
                (wish.size, wish.opportunistic) = (self.settings.resources.name(&ask.facts.size), ask.opportunistic);
                wish.label = Some(self.partitions[ask.facts.partition].name.to_string());
                (wish.locality.strict, wish.expected_run_ms) = (ask.locality.strict, ask.facts.expected_run_ms);
            }
            // A call that named one large ask over and over would otherwise copy it each time.
            places_kept += ask.locality.places.len();
            if places_kept > MAX_PLACES_AMENDED {
                return Err(Error::Invalid(format!("a call may amend asks of {MAX_PLACES_AMENDED} places in all")));
            }
            let named: BTreeSet<_> = wish.locality.places.iter().map(|place| &place.name).collect();
            let kept = ask.locality.places.iter().filter(|place| place.count > 0 && !named.contains(&place.name));
            let kept: Vec<_> = kept.cloned().collect();
            wish.locality.places.extend(kept);
        }
        Ok(())
    }

    /// Checks wishes, and gives each as the facts of an ask.
    pub(crate) fn check_wishes(&self, key: AppKey, wishes: &[Wish]) -> Result<Vec<AskFacts>, Error> {
        let app = &self.apps[key];
        let is_new = |wish: &&Wish| wish.count > 0 && !app.asks.contains_key(&(wish.priority, wish.request_id));
        if app.asks.len() + wishes.iter().filter(is_new).count() > MAX_ASKS_PER_APP {
            return Err(Error::Invalid(format!("an application may have at most {MAX_ASKS_PER_APP} open asks")));
        }
        let queue = self.queues.get(&app.record.facts.queue);
        let maximum = self.max_allocation(queue);
        let check = |wish: &Wish| {
            let Wish { priority, request_id, count, expected_run_ms, .. } = *wish;
            self.is_opportunistic(wish)?;
            // Giving an ask up must work even if its size or label is no longer allowed.
            let (mut size, mut partition) = (Resources::ZERO, PartitionKey::DEFAULT);
            if count > 0 {
                size = self.settings.resources.container_size(&wish.size, &maximum)?;
                partition = self.ask_partition(queue, wish.label.as_deref().or(app.label.as_deref()))?;
                check_locality(&wish.locality, wish.scope)?;
            }
            if count > i32::MAX as u32 {
                return Err(Error::InvalidResource(format!("{count} containers are too many to count")));
            }
            Ok(AskFacts { app: key, priority, request_id, size, partition, expected_run_ms, master: false, node: None })
        };
        let asks = wishes.iter().map(check).collect::<Result<Vec<_>, _>>()?;
        self.check_pending(key, asks.iter().zip(wishes.iter().map(|wish| wish.count)))?;
        Ok(asks)
    }

    /// Refuses asks, each with its count, that would take the sums of what is pending near an overflow.
    fn check_pending<'a>(&self, key: AppKey, asks: impl Iterator<Item = (&'a AskFacts, u32)>) -> Result<(), Error> {
        let app = &self.apps[key];
        let latest: BTreeMap<_, _> = asks.map(|(ask, count)| ((ask.priority, ask.request_id), (ask, count))).collect();
        let replaced = latest.keys().filter_map(|name| app.asks.get(name)).map(|&ask| &self.asks[ask]);
        let staying = app.pending - replaced.map(|ask| ask.facts.size * ask.count.into()).sum();
        for (index, kind) in self.settings.resources.0.iter().enumerate() {
            let wished = latest.values().map(|(ask, count)| ask.size.0[index].saturating_mul((*count).into()));
            let wished = wished.fold(0, i64::saturating_add);
            if wished > 0 && wished.saturating_add(staying.0[index]) > MAX_PENDING {
                let name = &kind.name;
                return Err(Error::InvalidResource(format!(
                    "an application may wait for at most {MAX_PENDING} {name}"
                )));
            }
        }
        Ok(())
    }

    /// As [`Cluster::set_ask`], for an ask of either kind.
    pub(crate) fn set_wish(&mut self, facts: AskFacts, wish: Wish, terms: Option<Arc<Terms>>) {
        let (name, opportunistic) = ((facts.priority, facts.request_id), self.is_opportunistic(&wish).unwrap_or(false));
        let own = |cluster: &Cluster| cluster.apps[facts.app].asks.get(&name).copied();
        if let Some(key) = own(self).filter(|&key| opportunistic || self.asks[key].opportunistic) {
            self.cancel_ask(key);
        }
        if let Some(key) = own(self) {
            self.asks[key].opportunistic = opportunistic;
        }
        if !opportunistic || wish.count == 0 {
            return self.set_ask(facts, wish.count, wish.locality, terms);
        }
        let key = own(self).unwrap_or_else(|| self.asks.insert(Ask { opportunistic, ..Ask::new(facts) }));
        self.apps[facts.app].asks.insert(name, key);
        let ask = &mut self.asks[key];
        (ask.facts, ask.wanted, ask.locality, ask.terms) = (facts, wish.count, wish.locality, None);
    }

    pub(crate) fn set_ask(&mut self, facts: AskFacts, wanted: u32, locality: Locality, terms: Option<Arc<Terms>>) {
        let name = (facts.priority, facts.request_id);
        let differs = |ask: &Ask| (&ask.facts, &ask.terms) != (&facts, &terms);
        // To the scheduler, an ask of another shape is another ask.
        if let Some(&key) = self.apps[facts.app].asks.get(&name).filter(|&&key| wanted == 0 || differs(&self.asks[key]))
        {
            self.cancel_ask(key);
        }
        if wanted == 0 {
            return;
        }
        self.note_ask_tags(facts.app, name, terms.as_deref());
        let key = *self.apps[facts.app].asks.entry(name).or_insert_with(|| self.asks.insert(Ask::new(facts)));
        let ask = &mut self.asks[key];
        let moved = ask.locality != locality;
        (ask.facts, ask.wanted, ask.locality, ask.terms) = (facts, wanted, locality, terms);
        if moved && ask.listed.is_some() {
            self.changes.push(ask.locality_change(key));
        }
        self.list_ask(key);
        self.review_gang(key);
    }

    /// The application's blacklist after these additions and removals, if there are any.
    pub(crate) fn check_avoids(
        &self,
        key: AppKey,
        add: &[String],
        remove: &[String],
    ) -> Result<Option<BTreeSet<String>>, Error> {
        if add.is_empty() && remove.is_empty() {
            return Ok(None);
        }
        let mut places = self.apps[key].avoids.clone();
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
