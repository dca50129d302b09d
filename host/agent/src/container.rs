//! Owns the life of one container: its folders, its plan, its shim, its exit, and the clearing up.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use heddle_core::ContainerId;
use heddle_core::exit::{self, Exit};
use heddle_proto::v1;
use heddle_runtime::agent::{Command, ContainerSpec};
use heddle_token::ContainerClaim;
use prost::Message;
use rustix::process::Signal;
use tokio::time::{Instant, sleep_until};

use crate::folders::ContainerFolders;
use crate::ledger::Inbox;
use crate::node::Node;
use crate::refusal::Refusal;
use crate::removal::remove;
use crate::shim::{Ending, Job, Order, Shim};
use crate::{blocking, endings, environment, logs};

/// Linux's usual limit on a program's arguments and environment together.
const MAX_LAUNCH_BYTES: usize = 2 << 20;

/// How long after SIGKILL the agent says that a container will not die.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

const TOKEN_FILE: &str = "heddle.token";

/// What a container runs, checked.
#[derive(Clone)]
pub struct Launch {
    command: v1::launch::Command,
    env: BTreeMap<String, String>,
    master_token: Option<v1::Token>,
}

impl Launch {
    pub fn check(launch: Option<v1::Launch>, master_token: Option<v1::Token>) -> Result<Launch, Refusal> {
        let invalid = |cause: String| Err(Refusal::Invalid(cause));
        let launch = launch.unwrap_or_default();
        if launch.encoded_len() > MAX_LAUNCH_BYTES {
            return invalid(format!("launch is {} bytes, and the limit is {MAX_LAUNCH_BYTES}", launch.encoded_len()));
        }
        let words = match &launch.command {
            Some(v1::launch::Command::Argv(argv)) => argv.args.as_slice(),
            Some(v1::launch::Command::Shell(line)) => std::slice::from_ref(line),
            None => &[],
        };
        if words.iter().any(|word| word.contains('\0')) {
            return invalid("launch.command holds a NUL".into());
        }
        for (name, value) in &launch.env {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                let name = format!("{name:.80}");
                return invalid(format!("launch.env: {name:?} must be a name with no = or NUL, and hold no NUL"));
            }
        }
        let has_program = words.first().is_some_and(|word| !word.is_empty());
        match launch.command {
            Some(command) if has_program => Ok(Launch { command, env: launch.env, master_token }),
            _ => invalid("launch.command is missing or empty".into()),
        }
    }
}

/// Runs a container that the ledger has admitted, and records its exit there.
pub async fn run(node: Arc<Node>, claim: ContainerClaim, launch: Launch, mut inbox: Inbox) {
    let id = claim.container;
    let (preparing, stop) = (node.clone(), inbox.stop.clone());
    let (work_dir, prepared) = blocking(move || match preparing.folders.create(id, &claim.user) {
        Ok(folders) => (Some(folders.work.clone()), prepare(&preparing, &claim, launch, folders)),
        Err(cause) => (None, Err(Exit::new(exit::DISKS_FAILED, cause))),
    })
    .await;

    let stopped_early = stop.borrow().clone();
    let exit = match (prepared, stopped_early) {
        (_, Some(exit)) => exit,
        (Err(exit), None) => {
            tracing::warn!("cannot launch {id}: {}", exit.diagnostics);
            node.check_health_now();
            exit
        }
        (Ok((shim, job)), None) => {
            let ending = supervise(id, shim, &job, &mut inbox).await;
            let (stop, tail_bytes) = (stop.borrow().clone(), node.settings.stderr_tail_bytes);
            blocking(move || endings::from_shim(ending, stop, || logs::tail(&job.log_dir, "stderr", tail_bytes))).await
        }
    };
    tracing::debug!("{id} ended with status {}", exit.status);
    node.container_ended(id, exit);
    if let Some(work_dir) = work_dir {
        blocking(move || remove(&work_dir)).await;
    }
}

/// Does all that comes before the command runs. Blocks.
fn prepare(
    node: &Node,
    claim: &ContainerClaim,
    launch: Launch,
    folders: ContainerFolders,
) -> Result<(Shim, Job), Exit> {
    let token_file = launch.master_token.as_ref().map(|_| folders.work.join(TOKEN_FILE));
    if let Some((path, token)) = token_file.as_ref().zip(launch.master_token) {
        write_new(path, &token.encode_to_vec(), 0o600)?;
    }
    let spec = ContainerSpec {
        id: claim.container.to_string(),
        user: claim.user.clone(),
        memory_mb: claim.size.memory_mb.try_into().unwrap_or(0),
        vcores: claim.size.vcores.try_into().unwrap_or(0),
        command: match launch.command {
            v1::launch::Command::Argv(argv) => Command::Argv(argv.args),
            v1::launch::Command::Shell(line) => Command::Shell(line),
        },
        env: environment::variables(node, claim, &folders, token_file.as_deref(), launch.env),
        work_dir: folders.work.display().to_string(),
        log_dir: folders.log.display().to_string(),
    };
    let plan = node.plugins.plan(&spec).map_err(|cause| Exit::new(exit::INVALID, cause))?;
    for file in &plan.files {
        write_new(&folders.work.join(&file.name), &file.content, if file.executable { 0o700 } else { 0o600 })?;
    }
    let shim = Shim::spawn(claim.container)
        .map_err(|cause| Exit::new(exit::INVALID, format!("cannot start the container's shim: {cause}")))?;
    let grace = node.settings.kill_grace;
    Ok((shim, Job { argv: plan.argv, env: plan.env, work_dir: folders.work, log_dir: folders.log, grace }))
}

fn write_new(path: &Path, content: &[u8], mode: u32) -> Result<(), Exit> {
    let file = File::options().write(true).create_new(true).mode(mode).open(path);
    file.and_then(|mut file| file.write_all(content))
        .map_err(|cause| Exit::new(exit::INVALID, format!("cannot write {}: {cause}", path.display())))
}

/// Passes orders on to the shim until no process is left.
async fn supervise(id: ContainerId, mut shim: Shim, job: &Job, inbox: &mut Inbox) -> Ending {
    shim.start(job).await;
    let (mut stopping, mut overdue) = (false, None);
    let last_word = loop {
        tokio::select! {
            last_word = shim.last_word() => break last_word,
            _ = inbox.stop.changed(), if !stopping => {
                (stopping, overdue) = (true, Some(Instant::now() + job.grace + KILL_PATIENCE));
                shim.order(Order::Stop).await;
            }
            Some(signal) = inbox.signals.recv() => {
                let signal = match signal {
                    v1::Signal::ThreadDump => Signal::QUIT,
                    v1::Signal::GracefulShutdown => Signal::TERM,
                    v1::Signal::ForcefulShutdown => Signal::KILL,
                    v1::Signal::Unspecified => continue,
                };
                shim.order(Order::Signal(signal.as_raw())).await;
            }
            () = sleep_until(overdue.unwrap_or_else(Instant::now)), if overdue.is_some() => {
                overdue = None;
                tracing::warn!("{id} has processes that will not die, and counts as running until they do");
            }
        }
    };
    shim.finish(last_word).await
}
