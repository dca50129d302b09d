//! Owns the rules for what a launch plugin may change in a plan, and where each change goes so that it stays inside the
//! container's isolation.
//!
//! An executor may isolate a plain process by planning a program of its own, such as `bwrap`, before the job's command.
//! That program is outside the isolation, so no wrapper goes before it, and its variables stay as they are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::executor::{Command, ContainerSpec};
use super::plan::{Grants, Isolation, LaunchPlan, Mount, check_target, check_variable};
use crate::module::Module;
use crate::sandbox::one_line;

/// They tell a container who and where it is, or which devices it has, or an OCI runtime acts on them as root.
const RESERVED_VARIABLES: [&str; 11] = [
    "CONTAINER_ID",
    "CUDA_VISIBLE_DEVICES",
    "HADOOP_TOKEN_FILE_LOCATION",
    "HOME",
    "LOCAL_DIRS",
    "LOCAL_USER_DIRS",
    "LOGNAME",
    "LOG_DIRS",
    "NOTIFY_SOCKET",
    "PWD",
    "USER",
];
const RESERVED_PREFIXES: [&str; 6] =
    ["HEDDLE_", "LISTEN_", "NM_", "NVIDIA_", "YARN_CONTAINER_RUNTIME_", "_LIBCONTAINER_"];

/// With these, the loader or Bash would run code of the plugin's choosing, for which it needs a grant.
const CODE_VARIABLES: [&str; 6] = ["BASHOPTS", "BASH_ENV", "LD_AUDIT", "LD_PRELOAD", "PS4", "SHELLOPTS"];
const CODE_PREFIX: &str = "BASH_FUNC_";

/// The agent mounts these in every image.
const AGENTS_MOUNTS: [&str; 5] = ["/dev", "/etc/group", "/etc/hosts", "/etc/passwd", "/etc/resolv.conf"];

const SHELLS: [&str; 6] = ["ash", "bash", "dash", "ksh", "sh", "zsh"];
/// It changes the variables of the job's command, where an executor's own program starts that.
const ENV_PROGRAM: &str = "/usr/bin/env";

/// What the agent knows of a launch besides its [`ContainerSpec`].
#[derive(Clone, Debug, Default)]
pub struct Moment {
    pub now_ms: u64,
    /// Whether the container is its application's AM.
    pub master: bool,
    /// Its resources besides memory and vcores.
    pub others: Vec<(String, i64)>,
    /// Further variables that no plugin may touch, such as those of the node's devices.
    pub reserved: Vec<String>,
}

#[derive(Clone)]
pub(super) enum Change {
    /// With no value, it is unset.
    Variable(String, Option<String>),
    Wrap(Vec<String>),
    Mount(Mount),
}

/// Where wrappers go.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// The job's command is the first process, or the whole plan runs in an image.
    Direct(usize),
    BeforeEntrypoint,
    /// The executor's own program starts the job's command, which begins at this word.
    Nested(usize),
    /// The executor has rewritten the job's command.
    Unknown,
    Component,
}

/// A plan on its way through the launch plugins.
pub(super) struct Adjusted<'a> {
    spec: &'a ContainerSpec,
    moment: &'a Moment,
    plan: LaunchPlan,
    place: Place,
    /// The outermost first.
    wrappers: Vec<String>,
    variables: BTreeMap<String, Option<String>>,
}

impl<'a> Adjusted<'a> {
    pub fn new(spec: &'a ContainerSpec, moment: &'a Moment, plan: LaunchPlan) -> Adjusted<'a> {
        let place = match (&plan.isolation, find_command(&plan, &spec.command)) {
            (Isolation::Component, _) => Place::Component,
            (Isolation::Image(bundle), _) if bundle.entrypoint => Place::BeforeEntrypoint,
            (Isolation::Image(_), at) => Place::Direct(at.unwrap_or(0)),
            (Isolation::Process, Some(0)) => Place::Direct(0),
            (Isolation::Process, Some(at)) => Place::Nested(at),
            (Isolation::Process, None) => Place::Unknown,
        };
        Adjusted { spec, moment, plan, place, wrappers: Vec::new(), variables: BTreeMap::new() }
    }

    pub fn is_in_image(&self) -> bool {
        matches!(self.plan.isolation, Isolation::Image(_))
    }

    /// With the changes so far.
    pub fn command(&self) -> Vec<String> {
        let at = if let Place::Direct(at) | Place::Nested(at) = self.place { at } else { 0 };
        [&self.plan.argv[..at], &self.wrappers, &self.plan.argv[at..]].concat()
    }

    /// With the changes so far.
    pub fn env(&self) -> BTreeMap<String, String> {
        let mut env = self.plan.env.clone();
        env.retain(|name, _| !self.variables.contains_key(name));
        env.extend(self.variables.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?))));
        env
    }

    /// Takes one plugin's changes. After an error the plan must be dropped.
    pub fn apply(&mut self, plugin: &Module, grants: &[String], changes: Vec<Change>) -> Result<(), String> {
        if changes.is_empty() {
            return Ok(());
        }
        let grants = Grants { given: grants, holder: "launch plugin" };
        for change in changes {
            let chosen = match change {
                Change::Variable(name, value) => self.change_variable(name, value).map(|()| None)?,
                Change::Wrap(words) => Some(self.wrap(words, &grants)?),
                Change::Mount(mount) => Some(self.mount(mount, &grants)?.display().to_string()),
            };
            if let Some(chosen) = chosen {
                self.plan.planners.choices.push((chosen, plugin.digest.clone()));
            }
        }
        self.plan.planners.add(plugin);
        Ok(())
    }

    fn change_variable(&mut self, name: String, value: Option<String>) -> Result<(), String> {
        check_variable(&name, value.as_deref().unwrap_or_default())?;
        let is_reserved = RESERVED_VARIABLES.contains(&name.as_str())
            || RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || self.moment.reserved.contains(&name);
        let given = self.spec.env.iter().find(|(given, _)| *given == name).map(|(_, value)| value);
        let why = if is_reserved {
            "the agent keeps it for itself"
        } else if self.plan.env.get(&name).is_some_and(|planned| Some(planned) != given) {
            "the executor has set it"
        } else if value.is_some() && (CODE_VARIABLES.contains(&name.as_str()) || name.starts_with(CODE_PREFIX)) {
            "it would run code, which only a wrapper may"
        } else if self.place == Place::Unknown {
            REWRITTEN
        } else {
            self.variables.insert(name, value);
            return Ok(());
        };
        Err(format!("a launch plugin cannot change the variable {:?}: {why}", one_line(&name)))
    }

    /// Gives the wrapper's program.
    fn wrap(&mut self, words: Vec<String>, grants: &Grants) -> Result<String, String> {
        let program = words.first().cloned().unwrap_or_default();
        let why = match self.place {
            // Otherwise the job would choose the program, by its `PATH`.
            _ if !program.starts_with('/') => "its first word must be an absolute path",
            _ if words.iter().any(|word| word.contains('\0')) => "it has a NUL character",
            Place::Component => "the container is a WASI component, and the wrapper would run outside its sandbox",
            Place::Unknown => REWRITTEN,
            Place::Direct(_) | Place::BeforeEntrypoint | Place::Nested(_) => {
                grants.need(true, &format!("wrap:{program}"))?;
                self.wrappers.splice(..0, words);
                return Ok(program);
            }
        };
        Err(format!("the wrapper {:?} cannot be used: {why}", one_line(&program)))
    }

    /// Gives its source.
    fn mount(&mut self, mut mount: Mount, grants: &Grants) -> Result<PathBuf, String> {
        let target = one_line(&mount.target);
        let refuse = |why: &str| Err(format!("nothing can be mounted at {target:?}: {why}"));
        let Isolation::Image(bundle) = &mut self.plan.isolation else {
            return refuse("the container does not run in an image");
        };
        if !mount.source.is_absolute() {
            return refuse("the source must be an absolute path");
        }
        check_target(&mount.target)?;
        // Beneath another mount, it would open a hole in that, and root would make the mount point on the node.
        let planned = bundle.mounts.iter().map(|mount| &mount.target).chain(&bundle.tmpfs).map(String::as_str);
        let taken = Vec::from_iter(planned.chain(AGENTS_MOUNTS).chain(own_folders(self.spec)));
        let path = Path::new(&mount.target);
        if let Some(other) =
            taken.into_iter().find(|other| path.starts_with(other) || Path::new(other).starts_with(path))
        {
            return refuse(&format!("it would cover all or part of {:?}", one_line(other)));
        }
        bundle.granted.push(grants.mount(&mut mount)?);
        bundle.mounts.push(mount.clone());
        Ok(mount.source)
    }

    pub fn finish(mut self) -> LaunchPlan {
        if let Place::Nested(_) = self.place {
            let words = env_command(std::mem::take(&mut self.variables));
            self.wrappers.splice(..0, words);
        } else if !self.variables.is_empty() {
            self.plan.env = self.env();
        }
        let Adjusted { mut plan, place, wrappers, variables, .. } = self;
        plan.adjusted_variables = variables.into_keys().collect();
        match place {
            Place::Direct(at) | Place::Nested(at) => {
                plan.program_at = if at == 0 { wrappers.len() } else { 0 };
                plan.argv.splice(at..at, wrappers);
            }
            Place::BeforeEntrypoint => plan.wrapper = wrappers,
            Place::Unknown | Place::Component => {}
        }
        plan
    }
}

const REWRITTEN: &str =
    "the executor has rewritten the job's command, so the agent cannot tell what would be inside its isolation";

/// The word at which the job's own command begins, if the plan ends with that.
fn find_command(plan: &LaunchPlan, command: &Command) -> Option<usize> {
    let is_shell = |program: &str| SHELLS.contains(&program.rsplit('/').next().unwrap_or_default());
    let is_bundled = !plan.planners.names.is_empty() && !plan.planners.has_sites_own;
    match (command, &plan.argv[..]) {
        // No bundled executor plans a program of its own, but for a shell, which may have any name.
        _ if is_bundled => Some(0),
        (Command::Argv(words), argv) => argv.strip_suffix(&words[..]).map(<[_]>::len),
        (Command::Shell(line), [before @ .., shell, flag, last]) if is_shell(shell) && flag == "-c" && last == line => {
            Some(before.len())
        }
        (Command::Shell(_), _) => None,
    }
}

/// The node's folders that the agent mounts at their own paths, or folders above those.
fn own_folders(spec: &ContainerSpec) -> impl Iterator<Item = &str> {
    let lists = spec.env.iter().filter(|(name, _)| name == "LOCAL_USER_DIRS" || name == "LOG_DIRS");
    let listed = lists.flat_map(|(_, dirs)| dirs.split(','));
    let disks = listed.map(|dir| dir.rsplit_once("/usercache/").map_or(dir, |(disk, _)| disk));
    disks.chain([spec.work_dir.as_str(), spec.log_dir.as_str()]).filter(|dir| !dir.is_empty())
}

/// The words that make these changes for the command that follows them.
fn env_command(variables: BTreeMap<String, Option<String>>) -> Vec<String> {
    if variables.is_empty() {
        return Vec::new();
    }
    let (mut words, mut settings) = (vec![ENV_PROGRAM.to_owned()], vec!["--".to_owned()]);
    for (name, value) in variables {
        match value {
            Some(value) => settings.push(format!("{name}={value}")),
            None => words.extend(["-u".to_owned(), name]),
        }
    }
    [words, settings].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split(' ').map(String::from).collect()
    }

    fn spec(command: Command) -> ContainerSpec {
        ContainerSpec {
            id: "container_1_0001_01_000002".into(),
            user: "alice".into(),
            memory_mb: 1024,
            vcores: 1,
            command,
            env: vec![("OLD".into(), "1".into()), ("LOCAL_USER_DIRS".into(), "/d1/usercache/alice".into())],
            work_dir: "/d1/usercache/alice/work".into(),
            log_dir: "/logs/own".into(),
            executor: String::new(),
        }
    }

    fn adjust(spec: &ContainerSpec, plan: LaunchPlan, changes: &[Change]) -> Result<LaunchPlan, String> {
        let moment = Moment { reserved: vec!["FPGAS".into()], ..Moment::default() };
        let mut adjusted = Adjusted::new(spec, &moment, plan);
        let plugin = Module::bundled().next().unwrap();
        adjusted.apply(&plugin, &words("wrap:/w wrap:/v wrap:w mount-ro:/usr"), changes.to_vec())?;
        Ok(adjusted.finish())
    }

    fn set(name: &str) -> Change {
        Change::Variable(name.into(), Some("x".into()))
    }

    #[test]
    fn changes_stay_behind_an_executors_own_program() {
        let changes = [set("A"), Change::Variable("OLD".into(), None), Change::Wrap(words("/w 1"))];
        let (argv, shell) = (Command::Argv(words("job a")), Command::Shell("line".into()));
        for (case, command, planned, expected) in [
            ("the command itself", &argv, "job a", Some("/w 1 job a")),
            ("a shell", &shell, "/bin/sh -c line", Some("/w 1 /bin/sh -c line")),
            ("a sandbox", &argv, "jail job a", Some("jail /usr/bin/env -u OLD -- A=x /w 1 job a")),
            ("a shell in one", &shell, "jail sh -c line", Some("jail /usr/bin/env -u OLD -- A=x /w 1 sh -c line")),
            ("a program that is no shell", &shell, "su -c line", None),
            ("a script of the executor's", &argv, "./launch.sh", None),
        ] {
            let spec = spec(command.clone());
            let before = LaunchPlan { argv: words(planned), ..LaunchPlan::of(&spec) };
            let Some(expected) = expected else {
                for change in &changes {
                    let error = adjust(&spec, before.clone(), std::slice::from_ref(change)).unwrap_err();
                    assert!(error.contains("has rewritten"), "{case}: {error}");
                }
                continue;
            };
            let after = adjust(&spec, before.clone(), &changes).unwrap();
            assert_eq!(after.argv, words(expected), "{case}");
            assert_eq!(after.argv[after.program_at], before.argv[0], "{case}");
            assert_eq!(after.env == before.env, planned.starts_with("jail"), "{case}");
        }
    }

    #[test]
    fn a_later_wrapper_goes_round_an_earlier_one_and_before_an_entry_point() {
        let spec = spec(Command::Argv(words("a")));
        let mut plan = LaunchPlan::of(&spec).in_image();
        if let Isolation::Image(bundle) = &mut plan.isolation {
            bundle.entrypoint = true;
        }
        let plan = adjust(&spec, plan, &[Change::Wrap(words("/w")), Change::Wrap(words("/v"))]).unwrap();
        assert_eq!((plan.wrapper, plan.argv), (words("/v /w"), words("a")));
    }

    #[test]
    fn what_could_weaken_isolation_is_refused() {
        let spec = spec(Command::Argv(words("job")));
        let mut process = LaunchPlan::of(&spec);
        process.env.insert("JAIL".into(), "tight".into());
        let component = LaunchPlan { isolation: Isolation::Component, ..process.clone() };
        let mut image = process.clone().in_image();
        if let Isolation::Image(bundle) = &mut image.isolation {
            bundle.mounts.push(Mount { source: "/a".into(), target: "/data/set".into(), writable: false });
        }
        let mount = |source: &str, target: &str, writable| {
            Change::Mount(Mount { source: source.into(), target: target.into(), writable })
        };
        for (plan, change, cause) in [
            (&process, set("USER"), "the agent keeps it"),
            (&process, Change::Variable("CUDA_VISIBLE_DEVICES".into(), None), "the agent keeps it"),
            (&process, set("FPGAS"), "the agent keeps it"),
            (&image, set("NVIDIA_VISIBLE_DEVICES"), "the agent keeps it"),
            (&image, set("HEDDLE_CONTAINER_NETWORK"), "the agent keeps it"),
            (&process, set("JAIL"), "the executor has set it"),
            (&process, set("LD_PRELOAD"), "it would run code"),
            (&process, set("BASH_FUNC_ls%%"), "it would run code"),
            (&process, set("A=B"), "`=` in its name"),
            (&process, Change::Wrap(Vec::new()), "an absolute path"),
            (&process, Change::Wrap(words("w")), "an absolute path"),
            (&process, Change::Wrap(words("/other")), "the grant \"wrap:/other\""),
            (&component, Change::Wrap(words("/w")), "outside its sandbox"),
            (&process, mount("/usr", "/opt", false), "does not run in an image"),
            (&image, mount("usr", "/opt", false), "an absolute path"),
            (&image, mount("/etc", "/opt", false), "the grant \"mount-ro:/etc\""),
            (&image, mount("/usr/../etc", "/opt", false), "the grant"),
            (&image, mount("/usr", "/opt", true), "the grant \"mount-rw:/usr\""),
            (&image, mount("/usr", "/proc/sys", false), "nothing can be mounted"),
            (&image, mount("/usr", "/opt/../data", false), "nothing can be mounted"),
            (&image, mount("/usr", "/data", false), "\"/data/set\""),
            (&image, mount("/usr", "/data/./set/part", false), "\"/data/set\""),
            (&image, mount("/usr", "/etc", false), "\"/etc/group\""),
            (&image, mount("/usr", "/dev/nvidia0", false), "\"/dev\""),
            (&image, mount("/usr", "/d1/filecache", false), "\"/d1\""),
            (&image, mount("/usr", "/logs", false), "\"/logs/own\""),
        ] {
            let error = adjust(&spec, plan.clone(), &[change]).expect_err(cause);
            assert!(error.contains(cause), "{cause}: {error}");
        }
        let allowed = adjust(&spec, image, &[mount("/usr", "/data/other", false), set("OLD")]).unwrap();
        assert_eq!((allowed.mounts().len(), &*allowed.env["OLD"]), (2, "x"));
        assert_eq!(adjust(&spec, component, &[set("A")]).unwrap().env["A"], "x");
    }
}
