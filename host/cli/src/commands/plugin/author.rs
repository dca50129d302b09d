//! The commands of `heddle plugin` that need no cluster.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use clap::{Args, Subcommand};
use heddle_author::{About, Check, Language, Project, Purpose, Setting, Subject};
use heddle_runtime::Kind;
use heddle_runtime::trial::Inspection;
use serde_json::json;
use tempfile::TempDir;
use tokio::runtime::Handle;
use tracing::level_filters::LevelFilter;

use super::share::{self, Fetched, LoginOption};
use crate::output::table::Fields;
use crate::output::terminal::{self, Stream};
use crate::output::{Format, log, text};
use crate::target::ConfOption;
use crate::values::pair;

#[derive(Subcommand)]
pub enum Command {
    /// Make a project with a working plugin and its tests
    #[command(after_help = "Example: heddle plugin new --kind order --lang rust shortest-first")]
    New {
        /// scheduler, order, placement, fit, victim, admission, health, executor or launch
        #[arg(long)]
        kind: Kind,
        /// rust, c, go, python or js
        #[arg(long)]
        lang: Language,
        /// A new folder, whose name the plugin takes
        dir: PathBuf,
    },
    /// Build a project into DIR/build/NAME.wasm
    #[command(after_help = "Example: heddle plugin build shortest-first")]
    Build {
        /// The project's folder
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Check a plugin against its kind's contract. A project is built first, and its own tests are run too
    #[command(after_help = "Example: heddle plugin test shortest-first")]
    Test {
        #[command(flatten)]
        which: ProjectArgs,
        /// The workloads to give a scheduler
        #[arg(long, value_name = "N", value_delimiter = ',', default_value = "1,2,3")]
        seed: Vec<u64>,
        /// Let a health check run a program on this machine
        #[arg(long, value_name = "run:PATH")]
        grant: Vec<String>,
        /// Instead, give it what led to a fault, from the file that a daemon saved
        #[arg(long, value_name = "FILE", conflicts_with_all = ["seed", "grant", "set"])]
        replay: Option<PathBuf>,
    },
    /// Show a plugin's kind, version, licence, source, settings and the grants that it needs
    #[command(after_help = "Example: heddle plugin inspect shortest-first.wasm")]
    Inspect(ProjectArgs),
    /// Put a plugin into an OCI registry, with its signature if it has one
    #[command(after_help = "Example: heddle plugin push off-spot oci://registry.example.com/policies/off-spot:1.0")]
    Push {
        /// A .wasm file, the folder of a project that has been built, or oci://HOST/NAME:TAG to copy one
        plugin: PathBuf,
        /// Where it goes
        #[arg(value_name = "oci://HOST/NAME:TAG")]
        to: String,
        #[command(flatten)]
        logins: LoginOption,
    },
    /// Print the contract between Heddle and its plugins, as Markdown
    #[command(after_help = "Example: heddle plugin reference > plugins.md")]
    Reference,
}

#[derive(Args)]
pub struct ProjectArgs {
    /// A .wasm file, a project's folder, or oci://HOST/NAME:TAG
    #[arg(default_value = ".")]
    plugin: PathBuf,
    /// One of the plugin's own settings
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    set: Vec<(String, String)>,
    #[command(flatten)]
    logins: LoginOption,
}

/// A plugin, and the folder that holds it for now if it has no file of its own.
struct Loaded {
    subject: Subject,
    _folder: Option<TempDir>,
}

impl Loaded {
    fn from_fetched(plugin: &Fetched, conf: &ConfOption, allowed: Vec<String>, to: Purpose) -> anyhow::Result<Loaded> {
        let folder = tempfile::tempdir().context("cannot make a folder")?;
        let file = folder.path().join(format!("{}.wasm", plugin.name.replace('.', "-")));
        fs::write(&file, &plugin.content)?;
        fs::write(file.with_added_extension("minisig"), &plugin.signature)?;
        let subject = Subject::load(conf.load()?, &file, allowed, to).map_err(|error| {
            anyhow!("{}", format!("{error:#}").replace(&file.display().to_string(), &plugin.origin))
        })?;
        Ok(Loaded { subject, _folder: Some(folder) })
    }
}

impl ProjectArgs {
    fn load(&self, conf: &ConfOption, allowed: Vec<String>, purpose: Purpose) -> anyhow::Result<Loaded> {
        let mut loaded = if share::in_registry(&self.plugin).is_some() {
            let plugin = Handle::current().block_on(share::fetch(&self.plugin, &self.logins))?;
            Loaded::from_fetched(&plugin, conf, allowed, purpose)?
        } else {
            let file = share::component_of(&self.plugin)?;
            Loaded { subject: Subject::load(conf.load()?, &file, allowed, purpose)?, _folder: None }
        };
        self.set.iter().for_each(|(key, value)| loaded.subject.set(key, value));
        Ok(loaded)
    }
}

/// Blocks.
pub fn execute(command: Command, conf: &ConfOption, format: Format) -> anyhow::Result<()> {
    match command {
        Command::New { kind, lang, dir } => {
            Project::create(&dir, kind, lang)?;
            let (source, dir) = (dir.join(lang.source_file()), dir.display());
            let line = format!("The policy is in {}. Next: heddle plugin test {dir}", source.display());
            format.confirm(json!({ "source": source.to_string_lossy() }), line)
        }
        Command::Build { dir } => {
            let component = Project::open(&dir)?.build()?.display().to_string();
            format.confirm(json!({ "file": component }), &component)
        }
        Command::Test { which, seed, grant, replay } => {
            let project = which.plugin.is_dir().then(|| Project::open(&which.plugin)).transpose()?;
            project.iter().try_for_each(|project| project.build().map(drop))?;
            // The plugin's own warnings, and its backtrace if it traps.
            log::start(LevelFilter::WARN);
            let loaded = which.load(conf, grant, Purpose::Test)?;
            let subject = &loaded.subject;
            if let Some(file) = replay {
                let check = heddle_author::replay(subject, &file)?;
                return report(format, |on_check| on_check(check));
            }
            if let Ok(Inspection { settings, errors, .. }) = subject.inspect()
                && errors.is_empty()
            {
                subject.doubts(&settings).iter().for_each(|doubt| terminal::say(format_args!("warning: {doubt}")));
            }
            report(format, |on_check| heddle_author::check(subject, project.as_ref(), seed.into_iter(), on_check))
        }
        Command::Inspect(which) => inspect(&which.load(conf, Vec::new(), Purpose::Inspect)?.subject, format),
        Command::Push { plugin, to, logins } => push(&plugin, &to, &logins, conf, format),
        Command::Reference => terminal::write(Stream::Stdout, heddle_author::reference()?.as_bytes()),
    }
}

fn push(plugin: &Path, to: &str, logins: &LoginOption, conf: &ConfOption, format: Format) -> anyhow::Result<()> {
    let failure = || format!("cannot push to {to}");
    let destination = share::destination(to).with_context(failure)?;
    let plugin = Handle::current().block_on(share::fetch(plugin, logins))?;
    let loaded = Loaded::from_fetched(&plugin, conf, Vec::new(), Purpose::Inspect)?;
    let (info, about, is_signed) =
        (loaded.subject.inspect()?.info, loaded.subject.about(), !plugin.signature.is_empty());
    let pushing = share::push(plugin, &info, about, destination, logins);
    let reference = Handle::current().block_on(pushing).with_context(failure)?;
    let fields = (Fields::default().with("Pushed", to).with("Pinned", &reference).with("Digest", &info.digest))
        .with("Signed", if is_signed { "yes" } else { "no" });
    format.show(json!({ "reference": reference, "digest": info.digest, "signed": is_signed }), fields)
}

/// Prints each check as `run` makes it.
fn report(format: Format, run: impl FnOnce(&mut dyn FnMut(Check))) -> anyhow::Result<()> {
    let mut checks = Vec::new();
    run(&mut |Check { name, outcome }| {
        let line = match &outcome {
            Ok(remark) if remark.is_empty() => format!("ok      {name}"),
            Ok(remark) => format!("ok      {name} ({remark})"),
            Err(cause) => format!("FAILED  {name}: {cause}"),
        };
        if !format.json {
            // The verdict counts even if no one reads the lines.
            let _ = terminal::write(Stream::Stdout, (text::printable(&line) + "\n").as_bytes());
        }
        checks
            .push(json!({ "name": name, "passed": outcome.is_ok(), "message": outcome.unwrap_or_else(|cause| cause) }));
    });
    let (all, failed) = (checks.len(), checks.iter().filter(|check| check["passed"] == false).count());
    let shown = format.show(checks.into(), "");
    ensure!(failed == 0, "{failed} of {} failed", text::counted(all as i64, "check"));
    shown
}

fn inspect(subject: &Subject, format: Format) -> anyhow::Result<()> {
    let Inspection { info, abi, hadoop_prefixes, mut settings, needs, errors, warnings } = subject.inspect()?;
    let About { license, source, settings: described } = subject.about();
    // One that refuses its settings may have stopped before it read them all.
    let doubts = if errors.is_empty() { subject.doubts(&settings) } else { Vec::new() };
    settings.retain(|key| !hadoop_prefixes.iter().any(|prefix| key.starts_with(prefix)));
    settings.extend(described.keys().cloned());
    settings.sort();
    settings.dedup();
    let [errors, mut warnings] =
        [errors, warnings].map(|notes| notes.iter().map(ToString::to_string).collect::<Vec<_>>());
    warnings.extend(doubts);
    let with_meaning = |key: &String| match described.get(key) {
        None => key.clone(),
        Some(Setting { value_type, default, meaning }) => {
            let default = default.as_ref().map(|default| format!(", default {default}")).unwrap_or_default();
            format!("{key} ({value_type}{default}): {meaning}")
        }
    };
    let listed = |items: &[String]| if items.is_empty() { "none".into() } else { items.join("\n") };
    let fields = (Fields::default().with("Name", &info.name).with("Kind", info.kind).with("Version", &info.version))
        .with("Summary", &info.summary)
        .with("Licence", license.as_deref().unwrap_or_default())
        .with("Source", source.as_deref().unwrap_or_default())
        .with("ABI", format!("heddle:plugin@{abi}"))
        .with("Digest", &info.digest)
        .with("Settings", listed(&settings.iter().map(with_meaning).collect::<Vec<_>>()))
        .with("Hadoop keys", hadoop_prefixes.iter().map(|prefix| format!("{prefix}*\n")).collect::<String>())
        .with("Grants", listed(&needs))
        .with("Errors", errors.join("\n"))
        .with("Warnings", warnings.join("\n"));
    let json = json!({
        "name": info.name,
        "kind": info.kind.as_str(),
        "version": info.version,
        "summary": info.summary,
        "license": license,
        "source": source,
        "abi": abi,
        "digest": info.digest,
        "settings": settings,
        "described_settings": described,
        "hadoop_prefixes": hadoop_prefixes,
        "grants": needs,
        "errors": errors,
        "warnings": warnings,
    });
    format.show(json, fields)
}
