//! The chain of placement rules. A rule that fails refuses the submission, since passing would skip a site's check.

use std::sync::Arc;

use heddle_config::Config;
use heddle_core::{Candidate, Error, QueueTree};
use wasmtime::Store;
use wasmtime::component::{HasSelf, Instance, Linker};

use crate::bindings::placement::{Decision, PlacementPlugin};
use crate::bindings::{queue_tree, types};
use crate::faults::Call;
use crate::library::Library;
use crate::module::Module;
use crate::sandbox::{Imports, Sandbox, State, one_line};
use crate::supervised::Supervised;
use crate::{Kind, Refused, convert};

#[derive(Clone)]
struct Tree(Arc<QueueTree>);

impl Imports for Tree {
    type Exports = PlacementPlugin;

    fn link(linker: &mut Linker<State<Self>>) -> wasmtime::Result<()> {
        queue_tree::add_to_linker::<_, HasSelf<Self>>(linker, |state| &mut state.imports)
    }

    fn bind(store: &mut Store<State<Self>>, instance: &Instance) -> wasmtime::Result<PlacementPlugin> {
        PlacementPlugin::new(store, instance)
    }
}

impl queue_tree::Host for Tree {
    fn find(&mut self, name: String) -> wasmtime::Result<Vec<types::Queue>> {
        Ok(self.0.find(&name).into_iter().map(convert::queue_for_plugin).collect())
    }
}

#[derive(Default)]
pub(crate) struct Placement(Vec<Supervised<Tree>>);

impl Placement {
    pub fn start(
        library: &Library,
        config: &Arc<Config>,
        queues: QueueTree,
        warnings: &mut Vec<heddle_config::Error>,
    ) -> Result<Self, Refused> {
        let tree = Tree(Arc::new(queues));
        let start = |name: &String| {
            Supervised::start(library, config, (Kind::Placement, name), tree.clone(), Vec::new(), warnings)
        };
        library.placement_rules(config)?.iter().map(start).collect::<Result<_, _>>().map(Placement)
    }

    pub fn place(&mut self, candidate: &Candidate, queues: &Arc<QueueTree>) -> Result<Option<String>, Error> {
        let submission = convert::submission(candidate);
        for rule in &mut self.0 {
            let place = |sandbox: &mut Sandbox<Tree>| {
                // Lent for the call alone: while it is shared, each queue made on demand would copy the tree.
                let checked_against = std::mem::replace(&mut sandbox.state().imports, Tree(queues.clone()));
                let decision =
                    sandbox.call(|rule, store| rule.heddle_plugin_placement().call_place(store, &submission));
                sandbox.state().imports = checked_against;
                decision
            };
            let to_save = || Call::Placement {
                submission: candidate.clone(),
                queues: queues.depth_first().into_iter().cloned().collect(),
            };
            let decision = rule.call_saving(place, to_save);
            match decision.map_err(Error::Rejected)? {
                Decision::Pass => {}
                Decision::Queue(queue) => return Ok(Some(one_line(&queue))),
                Decision::Reject(reason) => return Err(Error::Rejected(one_line(&reason))),
            }
        }
        Ok(None)
    }

    pub fn modules(&self) -> impl Iterator<Item = Arc<Module>> {
        self.0.iter().map(|rule| rule.module().clone())
    }
}
