//! Owns all that comes before a container's command runs: its plan, its folders, its files, and what isolates it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use heddle_filesystems::{FileSystems, Scheme};
use heddle_proto::v1;
use heddle_proto::v1::local_resource::Visibility;
use heddle_runtime::agent::{
    AgentPlugins, Bundle, Command, ContainerSpec, GrantedPath, Image, Isolation, LaunchPlan, Moment, Mount,
};
use heddle_token::ContainerClaim;
use heddle_transport::now_ms;
use prost::Message;

use super::environment::{Environment, HADOOP_TOKEN_FILE, TOKEN_FILE};
use super::launch_error::LaunchError;
use super::{Launch, Settings, expansion, secrets};
use crate::applications::{Application, Applications};
use crate::blocking;
use crate::files::{self, Cache, Disks, FolderError, Held, Layout, Linked, Places, Tree};
use crate::health::{self, MissingRequirement, Readiness};
use crate::oci::{self, Logins, Manifest};
use crate::shim::journal::{Journal, Run};
use crate::shim::{Authors, Job, wasi};
use crate::system::account::{Account, act_as};
use crate::system::devices::Assigned;
use crate::system::machine::boot_id;

/// What the preparing of any container needs.
pub struct Preparer {
    pub settings: Arc<Settings>,
    pub oci: Arc<oci::Settings>,
    pub environment: Environment,
    pub plugins: Arc<AgentPlugins>,
    pub applications: Arc<Applications>,
    pub disks: Arc<Disks>,
    pub cache: Arc<Cache>,
    pub file_systems: Arc<FileSystems>,
    pub readiness: Arc<Readiness>,
    pub health_schedule: Arc<health::Schedule>,
}

/// A container with a plan and empty folders.
pub struct Planned {
    claim: ContainerClaim,
    plan: LaunchPlan,
    pub authors: Authors,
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

impl Preparer {
    /// A container that runs again stays where it `ran`. Blocks.
    pub(super) fn plan(
        &self,
        application: &Application,
        claim: &ContainerClaim,
        launch: &Launch,
        ran: Option<&Run>,
    ) -> Result<Planned, LaunchError> {
        let (id, mut faults) = (claim.container, Vec::new());
        loop {
            let Some(mut places) = self.disks.places(id, &claim.user) else {
                faults.extend(self.disks.lack());
                return Err(LaunchError::NoDisks { faults });
            };
            if let Some(run) = ran {
                (places.work, places.log, places.logs) =
                    (run.job.work_dir.clone(), run.job.log_dir.clone(), run.logs.clone());
            }
            let (env, inherited) = self.environment.variables(claim, launch, &places)?;
            let log_dir = places.log.display().to_string();
            let command = match &launch.spec.command {
                Some(v1::launch::Command::Shell(line)) => Command::Shell(expansion::markers(line, &log_dir)),
                Some(v1::launch::Command::Argv(argv)) => Command::Argv(argv.args.clone()),
                None => Command::Argv(Vec::new()),
            };
            let spec = ContainerSpec {
                id: id.to_string(),
                user: claim.user.clone(),
                memory_mb: claim.size.memory_mb.try_into().unwrap_or(0),
                vcores: claim.size.vcores.try_into().unwrap_or(0),
                command,
                env: env.into_iter().collect(),
                work_dir: places.work.display().to_string(),
                log_dir,
                executor: launch.spec.executor.clone(),
            };
            let moment = Moment {
                now_ms: now_ms(),
                master: claim.master,
                others: claim.size.others.clone().into_iter().collect(),
                reserved: self.settings.devices.variable_names(),
            };
            let node = &self.environment.node;
            let planned = self.plugins.plan_launch(spec, moment);
            let mut plan = planned.map_err(|refusal| LaunchError::Plan { refusal, node: node.clone() })?;
            let authors = Authors::of(&plan.planners, node);
            let account = self.find_programs(&mut plan).and_then(|()| self.account(application, &plan));
            let account = account.map_err(|error| error.naming(&authors))?;
            // YARN's clients send shell lines, and point `java.io.tmpdir` at the `tmp` that a NodeManager makes.
            let with_tmp = launch.is_shell();
            match self.disks.make(&places, id, &claim.user, account.as_ref().map(|account| account.uid), with_tmp) {
                Ok(folder) => {
                    return Ok(Planned { claim: claim.clone(), plan, authors, account, places, folder, inherited });
                }
                Err(fault @ FolderError::DiskFailed { .. }) if ran.is_none() => {
                    faults.push(fault.to_string());
                    self.health_schedule.check_now();
                }
                Err(fault) => return Err(fault.into()),
            }
        }
    }

    /// The executor's own program gets its path, since the job's `PATH` may not lead to it.
    fn find_programs(&self, plan: &mut LaunchPlan) -> Result<(), LaunchError> {
        for name in &plan.programs {
            let path = self.readiness.require(name, plan.planners.names.first().map_or("", String::as_str))?;
            if let Some(program) = plan.argv.get_mut(plan.program_at).filter(|program| *program == name) {
                *program = path.display().to_string();
            }
        }
        Ok(())
    }

    fn account(&self, application: &Application, plan: &LaunchPlan) -> Result<Option<Account>, LaunchError> {
        let found = plan.user.as_ref().map(|(name, min_uid)| Account::find(name, *min_uid));
        let account = found.transpose()?.flatten();
        if let Some(account) = &account {
            if let Some(gid) = account.groups.iter().chain([&account.gid]).find(|&&gid| gid < plan.min_gid) {
                return Err(LaunchError::Group { gid: *gid, min_gid: plan.min_gid });
            }
            secrets::check_closed_to(&self.settings, &self.oci, &application.user, account)?;
        }
        let uid = account.as_ref().map_or_else(|| rustix::process::geteuid().as_raw(), |account| account.uid);
        match application.settle_owner(uid)? {
            owner if owner == uid => Ok(account),
            owner => Err(LaunchError::OtherOwner { uid, owner }),
        }
    }

    fn unready(&self, lack: impl Into<MissingRequirement>) -> LaunchError {
        LaunchError::Unready { lack: lack.into(), is_nodes_fault: self.readiness.check().is_some() }
    }
}

impl Planned {
    /// Safe to cancel.
    pub async fn fetch(
        &self,
        preparer: &Preparer,
        application: &Application,
        launch: &Launch,
    ) -> Result<Fetched, LaunchError> {
        let file_systems =
            preparer.file_systems.with_tokens(&preparer.applications.credentials_for(application, &launch.spec));
        let wanted = self.resources(&file_systems, launch).map_err(|cause| LaunchError::Localize { cause })?;
        let resources =
            files::localize((&preparer.cache, &file_systems), (&self.claim, self.account.as_ref()), &wanted);
        let image = async {
            let Isolation::Image(bundle) = &self.plan.isolation else { return Ok(None) };
            let name = match &bundle.image {
                Image::Registry(reference) => reference.clone(),
                Image::Layout(path, tag) => format!("oci:{}:{tag}", path.display()),
                Image::Rootfs(_) => return Ok(None),
            };
            self.fetch_image(
                preparer,
                application,
                self.logins(preparer, application, &file_systems, launch),
                bundle,
                &name,
            )
            .await
            .with_context(|| format!("cannot use the image {name}"))
        };
        let (resources, image) = tokio::try_join!(resources, image).map_err(|cause| LaunchError::Localize { cause })?;
        Ok(Fetched { resources, image })
    }

    /// Where it may have only the node's files that anyone can read, they are fetched as public ones, which checks that.
    fn resources<'a>(
        &self,
        file_systems: &FileSystems,
        launch: &'a Launch,
    ) -> anyhow::Result<Cow<'a, BTreeMap<String, v1::LocalResource>>> {
        if !self.plan.needs_public_files || heddle_site::own_user().as_ref() == Some(&self.claim.user) {
            return Ok(Cow::Borrowed(&launch.spec.resources));
        }
        let mut resources = launch.spec.resources.clone();
        for (link, resource) in &mut resources {
            if file_systems.locate(&resource.url).is_ok_and(|location| location.scheme == Scheme::File) {
                let rule = "this node's agent is not root, and fetches only public files, which need a timestamp";
                ensure!(resource.timestamp > 0, "cannot use the resource {:?}: {rule}", format!("{link:.200}"));
                resource.set_visibility(Visibility::Public);
            }
        }
        Ok(Cow::Owned(resources))
    }

    /// Those that its image may be pulled with, in the order in which they serve.
    async fn logins(
        &self,
        preparer: &Preparer,
        application: &Application,
        file_systems: &Arc<FileSystems>,
        launch: &Launch,
    ) -> anyhow::Result<Vec<Logins>> {
        let mut logins = Vec::new();
        // The job's own file is fetched and read with the job's own rights.
        if let Some(url) = launch.spec.env.get(oci::CLIENT_CONFIG_VARIABLE).filter(|url| !url.is_empty()) {
            let resource = v1::LocalResource { url: url.clone(), ..Default::default() };
            let (wanted, account) = ([(oci::CLIENT_CONFIG_VARIABLE.to_owned(), resource)].into(), self.account.clone());
            for file in
                files::localize((&preparer.cache, file_systems), (&self.claim, account.as_ref()), &wanted).await?
            {
                let account = account.clone();
                let read = blocking(move || act_as(account.as_ref(), || oci::logins_in_file(&file.target))).await;
                logins.push(read.context(oci::CLIENT_CONFIG_VARIABLE)?);
            }
        }
        logins.push(oci::logins_in_credentials(&launch.spec.credentials));
        logins.push(oci::logins_in_credentials(&application.credentials()));
        if let Some(path) = preparer.oci.logins.given_to(&self.claim.user).map(Path::to_owned) {
            let read = move || oci::logins_in_file(&path).with_context(|| format!("cannot use {}", path.display()));
            logins.push(blocking(read).await?);
        }
        Ok(logins)
    }

    async fn fetch_image(
        &self,
        preparer: &Preparer,
        application: &Application,
        logins: impl Future<Output = anyhow::Result<Vec<Logins>>>,
        bundle: &Bundle,
        name: &str,
    ) -> anyhow::Result<Option<(Arc<Manifest>, PathBuf, Held)>> {
        let mut known = application.images.lock().await;
        if !known.contains_key(name) {
            let logins = if matches!(bundle.image, Image::Registry(_)) { logins.await? } else { Vec::new() };
            let found = oci::resolve(&bundle.image, self.account.as_ref(), &logins).await?;
            known.extend(found.map(|manifest| (name.to_owned(), manifest.into())));
        }
        let Some(manifest) = known.get(name).cloned() else { return Ok(None) };
        drop(known);
        let (rootfs, held) =
            oci::unpack(&preparer.cache, manifest.clone(), &self.claim.user, self.account.as_ref()).await?;
        Ok(Some((manifest, rootfs, held)))
    }

    /// Fills its folder and makes its cgroup and bundle, for its present `size`. Blocks.
    pub fn finish(
        mut self,
        preparer: &Preparer,
        launch: &Launch,
        journal: &Journal,
        fetched: Fetched,
        size: &v1::Resources,
        devices: Assigned,
    ) -> Result<(Run, Vec<Held>), LaunchError> {
        let (id, is_component) = (self.claim.container, self.plan.isolation == Isolation::Component);
        self.fill_folder(launch, &fetched.resources, is_component)
            .map_err(|cause| LaunchError::FillFolder { cause })?;
        let has_limits = self.plan.limits != Default::default();
        let is_image = matches!(self.plan.isolation, Isolation::Image(_));
        self.plan.env.extend(preparer.settings.devices.variables(&devices, has_limits || is_image));
        // An image has no device's file but its own.
        let denied = if has_limits && !is_image { preparer.settings.devices.denied(&devices) } else { BTreeSet::new() };
        if is_component {
            self.plan.env = wasi::process_variables(std::mem::take(&mut self.plan.env));
            let runner =
                ["/proc/self/exe".into(), wasi::NAME.into(), size.memory_mb.saturating_mul(1 << 20).to_string()];
            self.plan.argv.splice(..0, runner);
        }
        let parent =
            has_limits.then(|| preparer.readiness.cgroups()).transpose().map_err(|cause| preparer.unready(cause))?;
        let mut job = Job {
            argv: std::mem::take(&mut self.plan.argv),
            env: std::mem::take(&mut self.plan.env),
            work_dir: self.places.work.clone(),
            log_dir: self.places.log.clone(),
            grace: preparer.settings.kill_grace,
            account: self.account.clone(),
            cgroup: parent.map(|parent| parent.child(id, !denied.is_empty())),
            image: None,
            is_component,
            max_output_bytes: preparer.settings.limits.log_bytes.map(|(each, total)| each.min(total)),
            journal: journal.0.clone(),
            ends_with_agent: !preparer.settings.recovers,
        };
        let bounds = self.plan.limits.into();
        let isolated = match &self.plan.isolation {
            Isolation::Image(bundle) => self.write_bundle(preparer, bundle, &mut job, &fetched, &devices),
            Isolation::Process | Isolation::Component => Ok(()),
        };
        let limit = || {
            let Some(cgroup) = &job.cgroup else { return Ok(()) };
            cgroup.apply(bounds, size, preparer.settings.cores_for(size))?;
            cgroup.deny_devices(&denied)
        };
        isolated.and_then(|()| limit().map_err(LaunchError::Cgroup)).inspect_err(|_| job.clear_up())?;

        let held: Vec<_> =
            fetched.resources.into_iter().map(|it| it.held).chain(fetched.image.map(|(_, _, held)| held)).collect();
        let names = held.iter().map(|held| held.name.clone()).collect();
        let (logs, boot, authors) = (self.places.logs, Some(boot_id()), self.authors);
        Ok((Run { job, shim: None, logs, bounds, held: names, devices, boot, authors }, held))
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
        preparer: &Preparer,
        bundle: &Bundle,
        job: &mut Job,
        fetched: &Fetched,
        devices: &Assigned,
    ) -> Result<(), LaunchError> {
        let runtime = preparer.oci.find_runtime().map_err(|cause| preparer.unready(cause))?;
        let account = self.account.as_ref().ok_or_else(|| preparer.unready(MissingRequirement::Root))?;
        let network = bundle.network.as_ref().map(|name| preparer.oci.networks.find(name));
        let network = network.transpose()?;
        let (id, user) = (self.claim.container, &self.claim.user);
        let disk =
            self.places.local.iter().find(|disk| self.places.work.starts_with(disk)).unwrap_or(&self.places.local[0]);
        let bundle_dir = Layout::bundles().path(disk).join(id.to_string());
        let container = job.image.insert(oci::Container {
            id: id.to_string(),
            runtime,
            bundle: bundle_dir,
            sources: Vec::new(),
            rootfs: PathBuf::new(),
        });
        let write = || {
            // Root mounts them, and would pass through folders that are closed to the user.
            for GrantedPath { allowed, path } in &bundle.granted {
                account.check_way(allowed, path).with_context(|| format!("its user cannot reach {path:?}"))?;
            }
            Layout::bundles().make(disk)?;
            let (rootfs, defaults) = match (&fetched.image, &bundle.image) {
                (Some((manifest, rootfs, _)), _) => (rootfs.canonicalize()?, Some(&manifest.defaults)),
                (None, Image::Rootfs(path) | Image::Layout(path, _)) => (path.clone(), None),
                (None, Image::Registry(reference)) => anyhow::bail!("{reference} was not fetched"),
            };
            let (argv, env) = (std::mem::take(&mut job.argv), std::mem::take(&mut job.env));
            oci::write_bundle(
                container,
                oci::Description {
                    plan: bundle,
                    rootfs: &rootfs,
                    defaults,
                    account,
                    user: self.plan.user.as_ref().map_or(user, |(name, _)| name),
                    wrapper: &self.plan.wrapper,
                    argv,
                    env,
                    adjusted: &self.plan.adjusted_variables,
                    inherited: self.inherited.clone(),
                    work_dir: &self.places.work,
                    mounts: self.mounts(preparer, bundle, &fetched.resources)?,
                    devices: preparer.settings.devices.files(devices),
                    cgroup: job.cgroup.as_ref(),
                    network,
                    seccomp: preparer.oci.seccomp_profile.as_ref(),
                },
            )
        };
        write().map_err(|cause| LaunchError::Bundle { cause })
    }

    fn mounts(&self, preparer: &Preparer, bundle: &Bundle, resources: &[Linked]) -> anyhow::Result<Vec<Mount>> {
        let (app, user) = (self.claim.container.attempt.app, &self.claim.user);
        let own = |path: &Path, writable| {
            Some(Mount { source: path.canonicalize().ok()?, target: path.to_str()?.into(), writable })
        };
        let layouts = [
            (Layout::public_cache(), false),
            (Layout::user_cache(user), false),
            (Layout::application(user, app, None), true),
        ];
        let local = preparer
            .disks
            .local()
            .iter()
            .flat_map(|disk| layouts.iter().filter_map(|(it, writable)| own(&it.path(disk), *writable)));
        let mut mounts: Vec<_> = local.chain(self.places.logs.iter().filter_map(|dir| own(dir, true))).collect();
        for mount in &bundle.mounts {
            let source = match resources.iter().find(|resource| resource.link == mount.source) {
                // Only the local folder is resolved, since the user could have put a link below that.
                Some(Linked { target, .. }) => {
                    let disk = preparer
                        .disks
                        .local()
                        .iter()
                        .find(|disk| target.starts_with(disk))
                        .context("its disk has gone")?;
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
