//! Says so when it is the `fit` plugins that keep an ask waiting.

use crate::hooks::Veto;
use crate::{AskKey, Cluster, Explanation, NodeKey, fit};

impl Cluster {
    /// `None` if a node that is not vetoed has room, or if no vetoed node would help. With `even_if_full`, a vetoed
    /// node counts though it has no room either.
    pub(super) fn explain_vetoes(&self, key: AskKey, even_if_full: bool) -> Option<Explanation> {
        let (ask, classes) = (&self.asks[key], &self.hooks.classes);
        let class = ask.class?;
        if classes[class].verdicts.is_none() {
            let (placed, waiting) = (classes.placed().len(), classes.waiting_count());
            let message = format!(
                "The fit plugins have yet to judge it. Verdicts are kept for {placed} classes of asks, and \
                 {waiting} more wait for their turn."
            );
            return Some(Explanation::new("unjudged", message, "heddle.fit.max-verdicts"));
        }
        let size = &ask.facts.size;
        let could_run_it = |&node: &NodeKey| {
            self.check_without_vetoes(key, node).is_ok() && size.memory_mb() <= self.nodes[node].size.memory_mb()
        };
        let has_room = |&node: &NodeKey| {
            fit::first_shortage(size, &(self.nodes[node].size - self.containers.used_on(node))).is_none()
        };
        let nodes = self.nodes.iter().map(|(node, _)| node).filter(could_run_it);
        let (allowed, vetoed): (Vec<_>, Vec<_>) = nodes.partition(|&node| classes.score(class, node).is_some());
        if allowed.iter().any(has_room) {
            return None;
        }
        let roomy = vetoed.iter().copied().find(has_room);
        let example = roomy.or(vetoed.first().copied().filter(|_| allowed.is_empty() || even_if_full))?;
        let Veto { plugin, reason } = self.reason_for_veto(class, example)?;
        let opening = match (vetoed.len(), allowed.len()) {
            (1, 0) => "The only node that could run it is vetoed".into(),
            (all, 0) => format!("All {all} nodes that could run it are vetoed"),
            (some, others) => {
                format!(
                    "Vetoes keep it off {some} of the {} nodes that could run it, and the rest are full",
                    some + others
                )
            }
        };
        let (node, reason) = (self.nodes[example].id(), reason.trim_end_matches('.'));
        let message = format!("{opening}; the fit plugin {plugin} says of {node}: {reason}.");
        Some(Explanation::new("vetoed", message, &format!("heddle.plugins.fit.{plugin}.settings")))
    }
}
