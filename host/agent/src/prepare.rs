//! Owns all that comes before a container's command runs: its plan, its folders, its files, and what isolates it.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use heddle_core::exit::{self, Exit};
use heddle_proto::v1;
use heddle_runtime::agent::{Bundle, Command, ContainerSpec, Image, Isolation, Mount, Plan};
use heddle_token::ContainerClaim;
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::account::{Account, act_as};
use crate::applications::Application;
use crate::cgroups::Bounds;
use crate::devices::Assigned;
use crate::disks::{Layout, Places, Unmade};
use crate::endings::{failed, node_fault};
use crate::environment::{self, HADOOP_TOKEN_FILE, TOKEN_FILE};
use crate::files::{self, Held, Linked, Tree};
use crate::journal::Journal;
use crate::launch::Launch;
use crate::node::Node;
use crate::oci::{self, Manifest};
use crate::shim::{Job, ShimId};
use crate::{expansion, wasi};

/// One run of a container's command. It is stored, so no change of plugin or of agent touches it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub job: Job,
    /// `None` until it is handed to one.
    pub shim: Option<ShimId>,
    pub logs: Vec<PathBuf>,
    pub bounds: Bounds,
    /// The names of the cache's copies that it uses.
    pub held: Vec<String>,
    pub devices: Assigned,
}

/// A container with a plan and empty folders.
pub struct Planned {
    claim: ContainerClaim,
    plan: Plan,
    account: Option<Account>,
    places: Places,
    folder: OwnedFd,
    inherited: BTreeSet<String>,
}

/// What has been fetched for it.
#[derive(Default)]
pub struct Fetched {
    resources: Vec<Linked>,
    image: Option<(Arc<Manifest>, PathBuf, Held)>,
}

/// A container that runs again stays where it `ran`. Blocks.
pub fn plan(
    node: &Node,
    application: &Application,
    claim: &ContainerClaim,
    launch: &Launch,
    ran: Option<&Run>,
) -> Result<Planned, Exit> {
    let (id, mut faults) = (claim.container, Vec::new());
    loop {
        let Some(mut places) = node.disks.places(id, &claim.user) else {
            faults.extend(node.disks.lack());
            return Err(Exit::new(exit::DISKS_FAILED, faults.join("; ")));
        };
        if let Some(run) = ran {
            (places.work, places.log, places.logs) =
                (run.job.work_dir.clone(), run.job.log_dir.clone(), run.logs.clone());
        }
        let (env, inherited) = environment::variables(node, claim, launch, &places).map_err(failed)?;
        let log_dir = places.log.display().to_string();
        let command = match &launch.spec.command {
            Some(v1::launch::Command::Shell(line)) => Command::Shell(expansion::markers(line, &log_dir)),
            Some(v1::launch::Command::Argv(argv)) => Command::Argv(argv.args.clone()),
            None => Command::Argv(Vec::new()),
        };
        let mut plan = node
            .plugins
            .plan(ContainerSpec {
                id: id.to_string(),
                user: claim.user.clone(),
                memory_mb: claim.size.memory_mb.try_into().unwrap_or(0),
                vcores: claim.size.vcores.try_into().unwrap_or(0),
                command,
                env: env.into_iter().collect(),
                work_dir: places.work.display().to_string(),
                log_dir,
                executor: launch.spec.executor.clone(),
            })
            .map_err(failed)?;
        for name in &plan.programs {
            let path = node.readiness.require(name).map_err(node_fault)?;
            plan.argv
                .first_mut()
                .filter(|first| *first == name)
                .into_iter()
                .for_each(|first| *first = path.display().to_string());
        }
        let account = account(application, &plan)?;
        // YARN's clients send shell lines, and point `java.io.tmpdir` at the `tmp` that a NodeManager makes.
        let with_tmp = launch.is_shell();
        match node.disks.make(&places, id, &claim.user, account.as_ref().map(|account| account.uid), with_tmp) {
            Ok(folder) => return Ok(Planned { claim: claim.clone(), plan, account, places, folder, inherited }),
            Err(Unmade::Disk(cause)) if ran.is_some() => return Err(Exit::new(exit::DISKS_FAILED, cause)),
            Err(Unmade::Disk(cause)) => {
                faults.push(cause);
                node.check_health_now();
            }
            Err(Unmade::Blocked(cause)) => return Err(failed(cause)),
        }
    }
}

fn account(application: &Application, plan: &Plan) -> Result<Option<Account>, Exit> {
    let found = plan.user.as_ref().map(|(name, min_uid)| Account::find(name, *min_uid));
    let account = found.transpose().map_err(failed)?.flatten();
    let uid = account.as_ref().map_or_else(|| rustix::process::geteuid().as_raw(), |account| account.uid);
    match application.settle_owner(uid).map_err(|cause| node_fault(format!("the agent {cause}")))? {
        owner if owner == uid => Ok(account),
        owner => Err(failed(format!(
            "its executor would run it as the user {uid}, but the application's other containers here run as {owner}"
        ))),
    }
}

impl Planned {
    /// Safe to cancel.
    pub async fn fetch(&self, node: &Node, application: &Application, launch: &Launch) -> Result<Fetched, Exit> {
        // A container's own tokens may have run out, so the application's serve, which are renewed.
        let tokens = node.applications.get(self.claim.container.attempt.app).map(|app| app.credentials());
        let storage = node.storage.with_tokens(&tokens.unwrap_or_default());
        let resources =
            files::localize((&node.cache, &storage), (&self.claim, self.account.as_ref()), &launch.spec.resources);
        let image = async {
            let Isolation::Image(bundle) = &self.plan.isolation else { return Ok(None) };
            let name = match &bundle.image {
                Image::Registry(reference) => reference.clone(),
                Image::Layout(path, tag) => format!("oci:{}:{tag}", path.display()),
                Image::Rootfs(_) => return Ok(None),
            };
            self.fetch_image(node, application, bundle, &name)
                .await
                .with_context(|| format!("cannot use the image {name}"))
        };
        let (resources, image) = tokio::try_join!(resources, image).map_err(|cause| failed(format!("{cause:#}")))?;
        Ok(Fetched { resources, image })
    }

    async fn fetch_image(
        &self,
        node: &Node,
        application: &Application,
        bundle: &Bundle,
        name: &str,
    ) -> anyhow::Result<Option<(Arc<Manifest>, PathBuf, Held)>> {
        let mut known = application.images.lock().await;
        if !known.contains_key(name) {
            let found =
                oci::resolve(&bundle.image, self.account.as_ref(), node.settings.registry_logins.as_deref()).await?;
            known.extend(found.map(|manifest| (name.to_owned(), manifest.into())));
        }
        let Some(manifest) = known.get(name).cloned() else { return Ok(None) };
        drop(known);
        let (rootfs, held) = oci::unpack(&node.cache, manifest.clone(), self.account.as_ref()).await?;
        Ok(Some((manifest, rootfs, held)))
    }

    /// Fills its folder and makes its cgroup and bundle, for its present `size`. Blocks.
    pub fn finish(
        mut self,
        node: &Node,
        (launch, journal): (&Launch, &Journal),
        fetched: Fetched,
        (size, devices): (&v1::Resources, Assigned),
    ) -> Result<(Run, Vec<Held>), Exit> {
        let (id, is_component) = (self.claim.container, self.plan.isolation == Isolation::Component);
        self.fill_folder(launch, &fetched.resources, is_component).map_err(|cause| failed(format!("{cause:#}")))?;
        self.plan.env.extend(node.settings.devices.variables(&devices));
        if is_component {
            let runner =
                ["/proc/self/exe".into(), wasi::NAME.into(), size.memory_mb.saturating_mul(1 << 20).to_string()];
            self.plan.argv.splice(..0, runner);
        }
        let has_limits = self.plan.limits != Default::default();
        let parent =
            has_limits.then(|| node.readiness.cgroups(node)).transpose().map_err(|cause| unready(node, cause))?;
        let mut job = Job {
            argv: std::mem::take(&mut self.plan.argv),
            env: std::mem::take(&mut self.plan.env),
            work_dir: self.places.work.clone(),
            log_dir: self.places.log.clone(),
            grace: node.settings.kill_grace,
            account: self.account.clone(),
            cgroup: parent.map(|parent| parent.child(id)),
            image: None,
            is_component,
            max_output_bytes: node.settings.limits.log_bytes.map(|(each, total)| each.min(total)),
            journal: journal.0.clone(),
        };
        let bounds = self.plan.limits.into();
        let isolated = match &self.plan.isolation {
            Isolation::Image(bundle) => self.write_bundle(node, bundle, &mut job, &fetched, &devices),
            Isolation::Process | Isolation::Component => Ok(()),
        };
        let limit = || job.cgroup.iter().try_for_each(|cgroup| cgroup.apply(bounds, size, node.cores_for(size)));
        isolated.and_then(|()| limit().map_err(failed)).inspect_err(|_| job.clear_up())?;

        let held: Vec<_> =
            fetched.resources.into_iter().map(|it| it.held).chain(fetched.image.map(|(_, _, held)| held)).collect();
        let names = held.iter().map(|held| held.name.clone()).collect();
        Ok((Run { job, shim: None, logs: self.places.logs, bounds, held: names, devices }, held))
    }

    /// A component cannot follow a link out of its folder, so it gets copies.
    fn fill_folder(&self, launch: &Launch, resources: &[Linked], copy: bool) -> anyhow::Result<()> {
        let mut files = BTreeMap::new();
        files.extend(launch.token_file().map(|content| (HADOOP_TOKEN_FILE, (0o600, content))));
        files.extend(launch.master_token.as_ref().map(|token| (TOKEN_FILE, (0o600, token.encode_to_vec()))));
        let planned = self.plan.files.iter();
        files.extend(
            planned.map(|file| (&*file.name, (if file.executable { 0o700 } else { 0o600 }, file.content.clone()))),
        );
        if files.is_empty() && resources.is_empty() {
            return Ok(());
        }
        let mut folder = Tree::unbounded(self.folder.try_clone()?);
        act_as(self.account.as_ref(), || {
            files::link_all(&mut folder, resources, copy)?;
            files
                .iter()
                .try_for_each(|(name, (mode, content))| folder.file(name.as_ref(), *mode, &content[..]).map(drop))
        })
    }

    fn write_bundle(
        &self,
        node: &Node,
        bundle: &Bundle,
        job: &mut Job,
        fetched: &Fetched,
        devices: &Assigned,
    ) -> Result<(), Exit> {
        let runtime = oci::find_runtime(node.settings.oci_runtime.as_deref()).map_err(|cause| unready(node, cause))?;
        let account = self.account.as_ref().ok_or_else(|| unready(node, "only root can run images".into()))?;
        let (id, user) = (self.claim.container, &self.claim.user);
        let disk =
            self.places.local.iter().find(|disk| self.places.work.starts_with(disk)).unwrap_or(&self.places.local[0]);
        let bundle_dir = Layout::bundles().path(disk).join(id.to_string());
        let container =
            job.image.insert(oci::Container { id: id.to_string(), runtime, bundle: bundle_dir, sources: Vec::new() });
        let mut write = || {
            Layout::bundles().make(disk)?;
            let (rootfs, defaults) = match (&fetched.image, &bundle.image) {
                (Some((manifest, rootfs, _)), _) => (rootfs, Some(&manifest.defaults)),
                (None, Image::Rootfs(path) | Image::Layout(path, _)) => (path, None),
                (None, Image::Registry(reference)) => anyhow::bail!("{reference} was not fetched"),
            };
            let (argv, env) = (std::mem::take(&mut job.argv), std::mem::take(&mut job.env));
            oci::write_bundle(
                container,
                oci::Description {
                    plan: bundle,
                    rootfs,
                    defaults,
                    account,
                    user: self.plan.user.as_ref().map_or(user, |(name, _)| name),
                    argv,
                    env,
                    inherited: self.inherited.clone(),
                    work_dir: &self.places.work,
                    mounts: self.mounts(node, bundle, &fetched.resources)?,
                    devices: node.settings.devices.files(devices),
                    cgroup: job.cgroup.as_ref(),
                },
            )
        };
        write().map_err(|cause| failed(format!("cannot make its bundle: {cause:#}")))
    }

    fn mounts(&self, node: &Node, bundle: &Bundle, resources: &[Linked]) -> anyhow::Result<Vec<Mount>> {
        let (app, user) = (self.claim.container.attempt.app, &self.claim.user);
        let own = |path: &Path, writable| {
            Some(Mount { source: path.canonicalize().ok()?, target: path.to_str()?.into(), writable })
        };
        let layouts = [
            (Layout::public_cache(), false),
            (Layout::user_cache(user), false),
            (Layout::application(user, app, None), true),
        ];
        let local = node
            .disks
            .local()
            .iter()
            .flat_map(|disk| layouts.iter().filter_map(|(it, writable)| own(&it.path(disk), *writable)));
        let mut mounts: Vec<_> = local.chain(self.places.logs.iter().filter_map(|dir| own(dir, true))).collect();
        for mount in &bundle.mounts {
            let source = match resources.iter().find(|resource| resource.link == mount.source) {
                // Only the local folder is resolved, since the user could have put a link below that.
                Some(Linked { target, .. }) => {
                    let disk =
                        node.disks.local().iter().find(|disk| target.starts_with(disk)).context("its disk has gone")?;
                    disk.canonicalize()?.join(target.strip_prefix(disk)?)
                }
                None if mount.source.is_absolute() => mount.source.clone(),
                None => anyhow::bail!("the mount {:?} is neither an absolute path nor a resource", mount.source),
            };
            mounts.push(Mount { source, ..mount.clone() });
        }
        Ok(mounts)
    }
}

/// The node is at fault if its own executor has this lack. One that a container chose is that container's failure.
fn unready(node: &Node, cause: String) -> Exit {
    if node.readiness.check(node).is_some() { node_fault(cause) } else { failed(cause) }
}
