//! What an executor answers, and its checking against the executor's grants.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use super::executor::{Command, ContainerSpec};
use crate::module::{Module, Source};
use crate::sandbox::one_line;

/// Has no NUL in its words or variables, only files with plain names, and nothing that was not granted. It has a
/// program, unless it takes that of an image.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LaunchPlan {
    pub argv: Vec<String>,
    /// Where in `argv` the executor's own program is. Launch plugins' wrappers may stand before it.
    pub program_at: usize,
    /// Launch plugins' words, where they are to stand before an image's entry point.
    pub wrapper: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Those that launch plugins have set or unset, for which an image's own do not count.
    pub adjusted_variables: BTreeSet<String>,
    pub files: Vec<File>,
    /// Programs of the node's that it needs.
    pub programs: Vec<String>,
    /// A user's name, and the lowest id that the user may have.
    pub user: Option<(String, u32)>,
    pub limits: Limits,
    pub isolation: Isolation,
    /// Set by the node's rules: the lowest id that any of its user's groups may have.
    pub min_gid: u32,
    /// Set by the node's rules: the agent cannot read as the submitter, so it may fetch only files that anyone can read.
    pub needs_public_files: bool,
    pub planners: Planners,
}

/// The plugins that made a plan, so that a failure can name them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Planners {
    /// The executor, and then each launch plugin that changed anything, as in "the launch plugin numa (1a2b3c4d5e6f)".
    pub names: Vec<String>,
    pub executor_digest: String,
    /// Whether any of them is not bundled.
    pub has_sites_own: bool,
    /// Each program and mounted path that a plugin chose, with that plugin's digest.
    pub choices: Vec<(String, String)>,
}

impl Planners {
    pub(super) fn add(&mut self, plugin: &Module) {
        self.names.push(plugin.to_string());
        self.has_sites_own |= plugin.source != Source::Bundled;
    }
}

/// Why a container has no plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlanError {
    pub kind: PlanErrorKind,
    /// That of the plugin that stopped the launch, or empty if none did.
    pub digest: String,
    /// For the container's diagnostics. It names that plugin.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlanErrorKind {
    /// The plugin trapped, or passed a limit.
    Fault,
    /// It answered with an error.
    Refused,
    /// Its answer goes beyond its grants, or against the node's rules.
    NotAllowed,
    /// No plugin was asked.
    Other,
}

impl PlanError {
    pub(super) fn fault(plugin: &Module, text: String) -> PlanError {
        PlanError { kind: PlanErrorKind::Fault, digest: plugin.digest.clone(), text }
    }

    pub(super) fn refused(plugin: &Module, reason: &str) -> PlanError {
        let text = format!("{plugin} refused it: {}", one_line(reason));
        PlanError { kind: PlanErrorKind::Refused, digest: plugin.digest.clone(), text }
    }

    pub(super) fn not_allowed(plugin: &Module, cause: &str) -> PlanError {
        let text = format!("{cause}, as planned by {plugin}");
        PlanError { kind: PlanErrorKind::NotAllowed, digest: plugin.digest.clone(), text }
    }
}

impl std::fmt::Display for PlanError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for PlanError {}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub name: String,
    pub content: Vec<u8>,
    pub executable: bool,
}

/// What a cgroup is to hold the container to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub memory: bool,
    /// Whether it is kept to its share even while processors are idle.
    pub cpu: Option<bool>,
    pub processes: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Isolation {
    #[default]
    Process,
    Image(Box<Bundle>),
    /// The program is a WASI component.
    Component,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bundle {
    pub image: Image,
    pub entrypoint: bool,
    pub mounts: Vec<Mount>,
    pub tmpfs: Vec<String>,
    pub own_network: bool,
    /// The node's network that its own is joined to.
    pub network: Option<String>,
    pub hostname: Option<String>,
    /// The node's paths that it mounts, once it is checked.
    pub granted: Vec<GrantedPath>,
}

/// Neither holds a link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GrantedPath {
    /// The nearest that a grant names. It may be the path itself.
    pub allowed: PathBuf,
    pub path: PathBuf,
}

/// Its paths hold no link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Image {
    /// `HOST/NAME`, with `:TAG` or `@DIGEST`.
    Registry(String),
    /// An OCI image layout, and a tag in it, which may be empty.
    Layout(PathBuf, String),
    Rootfs(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    /// Absolute and with no link in it, or the name of one of the container's resources.
    pub source: PathBuf,
    pub target: String,
    pub writable: bool,
}

impl LaunchPlan {
    /// A plain process, for trying launch plugins on.
    pub fn of(spec: &ContainerSpec) -> LaunchPlan {
        let argv = match &spec.command {
            Command::Argv(argv) => argv.clone(),
            Command::Shell(line) => vec!["bash".into(), "-c".into(), line.clone()],
        };
        LaunchPlan { argv, env: spec.env.iter().cloned().collect(), ..LaunchPlan::default() }
    }

    /// The same in a made-up image, for trying their mounts.
    pub fn in_image(self) -> LaunchPlan {
        let image = Image::Registry("localhost/example".into());
        LaunchPlan { isolation: Isolation::Image(Bundle::new(image).into()), ..self }
    }

    /// All of its words. An image's entry point is not among them.
    pub fn command(&self) -> Vec<String> {
        [&self.wrapper[..], &self.argv].concat()
    }

    pub fn mounts(&self) -> &[Mount] {
        match &self.isolation {
            Isolation::Image(bundle) => &bundle.mounts,
            Isolation::Process | Isolation::Component => &[],
        }
    }

    /// A job can cause any of these through an executor that passes its words on, so none is the executor's fault.
    /// `grants` are those that the executor declared, and the operator gave.
    pub(super) fn check(&mut self, grants: &[String]) -> Result<(), String> {
        let has_entrypoint = matches!(&self.isolation, Isolation::Image(bundle) if bundle.entrypoint);
        if !has_entrypoint && self.argv.first().is_none_or(String::is_empty) {
            return Err("the container has no command".into());
        }
        if self.argv.iter().any(|word| word.contains('\0')) {
            return Err("the command has a NUL character".into());
        }
        self.env.iter().try_for_each(|(name, value)| check_variable(name, value))?;
        let is_plain = |name: &str| !matches!(name, "" | "." | "..") && !name.contains(['/', '\0']);
        if let Some(file) = self.files.iter().find(|file| !is_plain(&file.name)) {
            return Err(format!("the executor's file {:?} is not in the container's folder", one_line(&file.name)));
        }

        let grants = Grants { given: grants, holder: "executor" };
        grants.need(self.user.is_some(), "switch-user")?;
        grants.need(self.limits != Limits::default(), "cgroups")?;
        let Isolation::Image(bundle) = &mut self.isolation else { return Ok(()) };
        grants.need(true, "oci")?;
        if self.user.is_none() {
            return Err("the plan names no user to run its image as".into());
        }
        bundle.check(&grants)
    }
}

impl Bundle {
    pub(super) fn new(image: Image) -> Bundle {
        let (mounts, tmpfs, granted) = (Vec::new(), Vec::new(), Vec::new());
        Bundle { image, entrypoint: false, mounts, tmpfs, own_network: false, network: None, hostname: None, granted }
    }

    fn check(&mut self, grants: &Grants) -> Result<(), String> {
        match &mut self.image {
            Image::Registry(reference) => grants.registry(reference)?,
            Image::Layout(path, _) | Image::Rootfs(path) => {
                let granted = grants.resolve(path, &["image:"])?;
                path.clone_from(&granted.path);
                self.granted.push(granted);
            }
        }
        for mount in &mut self.mounts {
            if mount.source.is_absolute() {
                self.granted.push(grants.mount(mount)?);
            } else if mount.writable {
                return Err(format!("the resource {:?} can only be mounted read-only", shown(&mount.source)));
            }
        }
        self.mounts.iter().map(|mount| &mount.target).chain(&self.tmpfs).try_for_each(|target| check_target(target))
    }
}

pub(super) fn check_variable(name: &str, value: &str) -> Result<(), String> {
    if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
        let name = one_line(name);
        return Err(format!("the variable {name:?} has an empty name, `=` in its name, or a NUL character"));
    }
    Ok(())
}

pub(super) fn check_target(target: &str) -> Result<(), String> {
    let (path, reserved) = (Path::new(target), ["/proc", "/sys"]);
    let is_plain = path.is_absolute() && !path.components().any(|part| part == Component::ParentDir);
    if !is_plain || target.contains('\0') || path.parent().is_none() || reserved.iter().any(|dir| path.starts_with(dir))
    {
        return Err(format!("nothing can be mounted at {:?}", one_line(target)));
    }
    Ok(())
}

pub(super) struct Grants<'a> {
    /// Those that the plugin declared, and the operator gave.
    pub given: &'a [String],
    /// What an error calls the plugin.
    pub holder: &'static str,
}

impl Grants<'_> {
    pub fn need(&self, is_used: bool, grant: &str) -> Result<(), String> {
        if is_used && !self.given.iter().any(|given| given == grant) { Err(self.beyond(grant)) } else { Ok(()) }
    }

    /// Takes the links out of its source, which is absolute.
    pub fn mount(&self, mount: &mut Mount) -> Result<GrantedPath, String> {
        let kinds: &[_] = if mount.writable { &["mount-rw:"] } else { &["mount-ro:", "mount-rw:"] };
        self.resolve(&mount.source, kinds).inspect(|granted| mount.source.clone_from(&granted.path))
    }

    fn beyond(&self, grant: &str) -> String {
        let (holder, grant) = (self.holder, one_line(grant));
        format!("the plan goes beyond what this node allows its {holder}: it needs the grant {grant:?}")
    }

    fn with(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.given.iter().filter_map(move |grant| grant.strip_prefix(kind))
    }

    fn registry(&self, reference: &str) -> Result<(), String> {
        let is_beneath = |prefix: &str| {
            let next: &[char] = if prefix.contains('/') { &['/', ':', '@'] } else { &['/'] };
            reference.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with(next))
        };
        let is_granted = !reference.contains("..") && self.with("registry:").any(is_beneath);
        if is_granted { Ok(()) } else { Err(self.beyond(&format!("registry:{reference}"))) }
    }

    /// Links are resolved first. The error does not tell whether the path exists, unless it is granted as written.
    fn resolve(&self, path: &Path, kinds: &[&str]) -> Result<GrantedPath, String> {
        let granted = || kinds.iter().flat_map(|kind| self.with(kind)).map(Path::new).filter(|dir| dir.is_absolute());
        let is_plain = !path.components().any(|part| part == Component::ParentDir);
        let refusal = || self.beyond(&format!("{}{}", kinds[0], shown(path)));
        match path.canonicalize() {
            Ok(path) => {
                let above = granted().filter_map(|dir| dir.canonicalize().ok()).filter(|dir| path.starts_with(dir));
                let allowed = above.max_by_key(|dir| dir.as_os_str().len()).ok_or_else(refusal)?;
                Ok(GrantedPath { allowed, path })
            }
            Err(cause) if is_plain && granted().any(|dir| path.starts_with(dir)) => {
                Err(format!("cannot use {:?}: {cause}", shown(path)))
            }
            Err(_) => Err(refusal()),
        }
    }
}

fn shown(path: &Path) -> String {
    one_line(&path.to_string_lossy())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bundle(image: Image, mounts: Vec<Mount>) -> LaunchPlan {
        let bundle = Bundle { entrypoint: true, mounts, ..Bundle::new(image) };
        LaunchPlan {
            user: Some(("alice".into(), 0)),
            isolation: Isolation::Image(bundle.into()),
            ..LaunchPlan::default()
        }
    }

    #[test]
    fn a_plan_gets_only_what_was_granted() {
        let scratch = tempfile::tempdir().unwrap();
        let [open, closed] = ["open", "opened"].map(|name| scratch.path().join(name));
        [&open, &closed].iter().for_each(|dir| std::fs::create_dir(dir).unwrap());
        std::os::unix::fs::symlink(&closed, open.join("link")).unwrap();
        let grants =
            ["switch-user", "oci", "registry:host", "registry:hub/team", &format!("mount-ro:{}", open.display())];
        let pulled = |reference: &str| bundle(Image::Registry(reference.into()), vec![]);
        let mounted = |source: &Path, target: &str, writable| {
            bundle(
                Image::Registry("host/a".into()),
                vec![Mount { source: source.into(), target: target.into(), writable }],
            )
        };
        for (case, mut plan, is_allowed) in [
            ("a registry", pulled("host/a:1"), true),
            ("a name in one", pulled("hub/team/a"), true),
            ("a longer host", pulled("hostile/a"), false),
            ("another port", pulled("host:5000/a"), false),
            ("a longer name", pulled("hub/teams/a"), false),
            ("a way up", pulled("hub/team/../a"), false),
            ("a folder", bundle(Image::Rootfs(open.clone()), vec![]), false),
            ("a mount", mounted(&open, "/data", false), true),
            ("a writable mount", mounted(&open, "/data", true), false),
            ("a longer folder", mounted(&closed, "/data", false), false),
            ("a link out", mounted(&open.join("link"), "/data", false), false),
            ("a mount over /proc", mounted(&open, "/proc/sys", false), false),
            (
                "a cgroup",
                LaunchPlan { limits: Limits { memory: true, ..Limits::default() }, ..pulled("host/a") },
                false,
            ),
            ("an image as root", LaunchPlan { user: None, ..pulled("host/a") }, false),
        ] {
            assert_eq!(plan.check(&grants.map(String::from)).is_ok(), is_allowed, "{case}");
        }
    }
}
