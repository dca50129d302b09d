//! Judges an upload, says what it would change for running work, and installs it.

use std::sync::Arc;

use heddle_config::Config;
use heddle_manager_core::{Command, PluginCommand};
use heddle_proto::v1;
use heddle_runtime::{Baseline, Installed, Inventory, Kind, PluginInfo, Runtime};

use super::admin::Answers;
use super::catalog::Name;
use super::changes::unwritable;
use super::history::{Version, choose};
use crate::event_loop::Message;
use crate::handle::blocking;
use crate::{Error, Handle, Result};

const MAX_SIGNATURE_BYTES: usize = 16 << 10;
const MAX_SOURCE_BYTES: usize = 1 << 10;
/// Of a trial's nodes.
const MAX_NAMED_NODES: usize = 5;

/// An upload that may be installed as far as its form and the trust rules go.
struct Upload {
    name: Name,
    version: Version,
    content: Arc<Vec<u8>>,
    /// Those of its trial, or `None` for all.
    nodes: Option<Vec<String>>,
    /// How many agents there are, if it is for agents.
    agents: usize,
}

impl Upload {
    /// Where a plugin for agents goes.
    fn reach(&self) -> Option<String> {
        let Upload { name: (kind, _), agents, .. } = self;
        let Some(nodes) = &self.nodes else {
            return kind
                .is_for_agents()
                .then(|| format!("It goes to all nodes at once: {agents} now, and those that join."));
        };
        let mut named = nodes[..nodes.len().min(MAX_NAMED_NODES)].join(", ");
        if nodes.len() > MAX_NAMED_NODES {
            named += " and others";
        }
        let watch = if self.version.forced { "is not stopped even if" } else { "is stopped if" };
        Some(format!("It goes to {} of the {agents} nodes ({named}), and {watch} it does harm there.", nodes.len()))
    }
}

impl Handle {
    /// Compiles an upload, if it is a plugin that the config trusts.
    pub(super) async fn examine(&self, upload: Option<v1::Component>) -> Result<(Installed, PluginInfo, Vec<u8>)> {
        let v1::Component { name, content, signature } = upload.unwrap_or_default();
        if signature.len() > MAX_SIGNATURE_BYTES {
            return Err(Error::invalid(format!("a signature may have at most {MAX_SIGNATURE_BYTES} bytes")));
        }
        let (runtime, in_force) =
            *self.call::<Box<(Runtime, Arc<Config>)>>(Command::Plugins(PluginCommand::RuntimeAndConfig)).await?;
        let examined = blocking(move || {
            // The folder may have been changed for this very plugin, a moment ago.
            let config = in_force.reload().map_or(in_force, Arc::new);
            let (plugin, info) = Installed::examine(&runtime, &config, &name, &content, signature)?;
            Ok::<_, String>((plugin, info, content))
        });
        examined.await?.map_err(Error::invalid)
    }

    async fn take_upload(&self, user: String, request: v1::InstallRequest) -> Result<Upload> {
        let v1::InstallRequest { component, percent, kind: expected, force: forced, source, .. } = request;
        if percent > 100 {
            return Err(Error::invalid(format!("a share of the nodes is at most 100%, not {percent}%")));
        }
        if source.len() > MAX_SOURCE_BYTES {
            return Err(Error::invalid(format!("a plugin's source may have at most {MAX_SOURCE_BYTES} bytes")));
        }
        let (Installed { kind, name, digest, signature, .. }, info, content) = self.examine(component).await?;
        if !expected.is_empty() && expected.parse::<Kind>().map_err(Error::invalid)? != kind {
            return Err(Error::invalid(format!("its kind is {kind}, not {expected}")));
        }
        let is_trial = (1..100).contains(&percent);
        if is_trial && !kind.is_for_agents() {
            return Err(Error::invalid(format!(
                "a {kind} plugin runs in the manager, not on a share of the nodes; shadow it instead"
            )));
        }
        let agents = if kind.is_for_agents() { self.exchange(Message::NodesWithPlugins).await? } else { Vec::new() };
        if is_trial && agents.is_empty() {
            return Err(Error::invalid("there is no agent to try it on"));
        }
        let (version, size_bytes) = (info.version, content.len() as u64);
        Ok(Upload {
            name: (kind, name),
            agents: agents.len(),
            nodes: is_trial.then(|| choose(agents, percent, &digest)),
            version: Version { digest, version, size_bytes, signature, user, source, forced, ..Version::default() },
            content: Arc::new(content),
        })
    }

    /// Fails if it is to go everywhere, and its trial has done harm. The caller holds `rebuilding`.
    async fn check_harm(&self, upload: &Upload) -> Result<()> {
        if upload.nodes.is_some() || upload.version.forced || !upload.name.0.is_for_agents() {
            return Ok(());
        }
        // The trial may have done harm since it was last looked at.
        self.review_trials().await?;
        let catalog = self.0.catalog.get();
        match catalog.plugins.get(&upload.name).and_then(|history| history.harm_of(&upload.version.digest)) {
            Some(harm) => Err(Error::invalid(format!(
                "the rollout of this version was stopped: {}. Try it again with --percent, or insist with --force",
                harm.cause
            ))),
            None => Ok(()),
        }
    }

    /// What would change for running work.
    async fn effects(&self, upload: &Upload) -> Result<Vec<String>> {
        let baseline: Box<Baseline> = self.call(Command::Plugins(PluginCommand::Baseline)).await?;
        let (catalog, content) = (self.0.catalog.get(), upload.content.clone());
        let ((kind, name), Version { digest, signature, .. }) = (upload.name.clone(), upload.version.clone());
        let preview = blocking(move || {
            let file = catalog.draft(&content).map_err(unwritable)?;
            let (path, since_ms) = (file.to_path_buf(), heddle_transport::now_ms());
            let plugin = Installed { kind, name, digest, path, signature, since_ms, retired: None };
            baseline.preview(&plugin).map_err(Error::bad_config)
        });
        let mut effects = preview.await??;
        effects.extend(upload.reach());
        Ok(effects)
    }

    pub(super) async fn preview_install(&self, user: String, request: v1::InstallRequest) -> Result<v1::PluginChange> {
        let upload = self.take_upload(user, request).await?;
        let alone = self.0.rebuilding.lock().await;
        self.check_harm(&upload).await?;
        drop(alone);
        Ok(v1::PluginChange { effects: self.effects(&upload).await?, ..Default::default() })
    }

    pub(super) async fn install_plugin(
        &self,
        user: String,
        request: v1::InstallRequest,
        answers: &Answers<v1::PluginChange>,
    ) -> Result<v1::PluginChange> {
        let announces = request.announce;
        let upload = self.take_upload(user, request).await?;
        let _alone = self.0.rebuilding.lock().await;
        self.check_harm(&upload).await?;
        // The preview goes by the config in force, and the install by the folder, so only the install may refuse.
        if announces && let Ok(effects) = self.effects(&upload).await {
            let _ = answers.send(Ok(v1::PluginChange { effects, ..Default::default() })).await;
        }

        let Upload { name, version, content, nodes, .. } = upload;
        let (kind, digest) = (name.0, version.digest.clone());
        let (catalog, own_digest) = (self.0.catalog.get(), digest.clone());
        blocking(move || catalog.keep(&own_digest, &content)).await?.map_err(unwritable)?;
        tracing::info!("{:?} installs the {kind} plugin {}, with the digest {digest:.12}", version.user, name.1);
        let mut history = self.0.catalog.get().plugins.get(&name).cloned().unwrap_or_default();
        history.install(Version { installed: heddle_transport::now_ms(), ..version }, nodes);
        let mut change = self.advance_plugin(name, history).await?;
        change.warnings.extend(self.why_idle(kind, &digest).await?);
        Ok(change)
    }

    /// Why a manager's plugin that was just installed does not serve, if it does not.
    async fn why_idle(&self, kind: Kind, digest: &str) -> Result<Option<String>> {
        let inventory: Box<Inventory> = self.call(Command::Plugins(PluginCommand::Inventory)).await?;
        Ok((!kind.is_for_agents() && !inventory.serves(digest)).then(|| match kind {
            Kind::Order => {
                "it is not in use yet: the scheduler's settings, such as a queue's ordering-policy, must name it".into()
            }
            _ => format!("it is not in use: it has failed already, or heddle.plugins.{kind}.use does not name it"),
        }))
    }
}
