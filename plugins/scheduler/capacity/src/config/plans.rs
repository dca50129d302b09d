//! Reads a reservable queue, which YARN calls a plan, and gives its leaves their settings.
//!
//! It is written as a leaf, but becomes a parent: of one leaf for each reservation that has applications, and of one for
//! all else. Those take the properties that were written for it.

use super::queue::Origin;
use super::source::Scope;
use super::{ACLS_KEY, Amounts, Config, QueueConfig};

pub const ENABLE_KEY: &str = "yarn.resourcemanager.reservation-system.enable";
pub const MAX_PERIOD_KEY: &str = "yarn.resourcemanager.reservation-system.max-periodicity";
pub const RESERVATION_ACLS_KEY: &str = "yarn.acl.reservation-enable";

const DAY_MS: i64 = 86_400_000;

pub struct PlanConfig {
    /// The fractions of the plan that one user may reserve: at any moment, and on average over `window_ms`.
    pub user_peak: f64,
    pub user_average: f64,
    pub window_ms: u64,
    /// Every period divides it.
    pub max_period_ms: u64,
    pub submit_acl: String,
    pub list_acl: String,
    pub admin_acl: String,
}

impl PlanConfig {
    pub(super) fn read(config: &Config, keys: &Scope, leaf: bool) -> Option<PlanConfig> {
        let global = config.source.global();
        let (enabled, _) = (global.flag(ENABLE_KEY), keys.flag("reservable").filter(|&reservable| reservable)?);
        if enabled != Some(true) || !leaf {
            let cause = if leaf { format!("{ENABLE_KEY} is off") } else { "only a leaf can be reservable".into() };
            keys.warn("reservable", format!("this has no effect: {cause}"));
            return None;
        }
        if config.preemption.is_none() {
            let key = "yarn.resourcemanager.scheduler.monitor.enable";
            keys.warn(
                "reservable",
                format!("a reservation has to wait for others' containers to end, as {key} is off"),
            );
        }
        let enforced = [RESERVATION_ACLS_KEY, ACLS_KEY].map(|key| global.flag(key)) == [Some(true); 2];
        let acl = |property| keys.raw(property).filter(|_| enforced).unwrap_or("*").to_owned();
        let fraction = |property| {
            let percent = keys.number(property).unwrap_or(100.0);
            if !(0.0..=100.0).contains(&percent) {
                keys.refuse(property, format!("{percent} is not a percentage from 0 to 100"));
            }
            percent / 100.0
        };
        let duration_ms = |keys: &Scope, property| {
            let ms = keys.integer(property).unwrap_or(DAY_MS);
            if !(1..=366 * DAY_MS).contains(&ms) {
                keys.refuse(property, format!("{ms} is not from 1 ms to a year"));
            }
            ms as u64
        };
        Some(PlanConfig {
            user_peak: fraction("instantaneous-max-capacity"),
            user_average: fraction("average-capacity"),
            window_ms: duration_ms(keys, "reservation-window"),
            max_period_ms: duration_ms(&global, MAX_PERIOD_KEY),
            submit_acl: acl("acl_submit_reservations"),
            list_acl: acl("acl_list_reservations"),
            admin_acl: acl("acl_administer_reservations"),
        })
    }
}

impl QueueConfig {
    /// The path of a plan's leaf for the applications that have no reservation.
    pub fn unreserved_path(&self) -> String {
        format!("{}.{}-default", self.path, self.name())
    }
}

impl Config {
    /// The leaf of `plan` for a reservation, or with none for all else.
    pub fn leaf_of_plan(&self, plan: &QueueConfig, reservation: Option<&str>) -> QueueConfig {
        let (path, origin) = match reservation {
            Some(id) => (format!("{}.{id}", plan.path), Origin::Reserved),
            None => (plan.unreserved_path(), Origin::Unreserved),
        };
        // Whatever is wrong with these properties has been noted for the plan.
        let read = || QueueConfig::read(self, path, plan.prefixes.clone(), Some(plan), true, origin);
        let (mut leaf, _) = self.source.trial(read);
        leaf.partitions.change_quotas(|quota| match origin {
            Origin::Reserved => {
                (quota.capacity, quota.maximum, quota.master_share) = (Amounts::NONE, Amounts::ALL, 1.0)
            }
            _ => (quota.capacity, quota.maximum) = (Amounts::ONE_WEIGHT, Amounts::ALL),
        });
        leaf.user_factor.take_if(|_| origin == Origin::Reserved);
        leaf
    }
}
