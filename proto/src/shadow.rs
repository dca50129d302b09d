//! What every reader of a shadow's report asks of it.

use crate::v1::ShadowReport;

impl ShadowReport {
    /// How many decisions the candidate would have made otherwise, of all sorts.
    pub fn differences(&self) -> u64 {
        let of_containers = [self.other_node, self.only_live, self.only_candidate, self.preempted, self.vetoed];
        let others = [self.other_decision, self.other_plan, self.other_victim];
        of_containers.into_iter().chain(others).fold(0, u64::saturating_add)
    }
}
