//! An application master (AM) that runs a command in N containers, until each has run it to its end.
//!
//! ```text
//! cargo build -p heddle-client --example workers
//! HEDDLE_ADDRESS=127.0.0.1:8035 target/debug/examples/workers 3 sleep 30
//! ```
//!
//! Run by hand, it submits itself, so its file must be at the same path on every node. Run by the cluster, it is the AM.
//! It replaces containers that are lost, and if it dies, its next attempt takes over those that still run. It stores
//! nothing, so that attempt runs again the workers that had already ended.

use std::collections::HashSet;
use std::env;
use std::error::Error;
use std::process::ExitCode;
use std::time::Duration;

use heddle_client::v1::FinalStatus;
use heddle_client::{Ask, Client, DEFAULT_ADDRESS, Launch, Registration, Size, Submission, is_blameless};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    let result = match args.first().map(|count| count.parse()) {
        Some(Ok(count)) if args.len() > 1 => match env::var_os("HEDDLE_TOKEN_FILE") {
            Some(_) => supervise(count, &Launch::argv(&args[1..])).await,
            None => submit(&args).await,
        },
        _ => Err("usage: workers COUNT COMMAND...".into()),
    };
    result.inspect_err(|error| eprintln!("workers: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// The client's half.
async fn submit(args: &[String]) -> Result<()> {
    let client = Client::new(&env::var("HEDDLE_ADDRESS").unwrap_or(DEFAULT_ADDRESS.into()))?;
    let program = env::current_exe()?.to_string_lossy().into_owned();
    let launch = Launch::argv([&program].into_iter().chain(args));
    let submission = Submission::managed("workers", Size::new(256, 1), launch).max_attempts(2).keep_containers(true);
    let id = client.submit(&submission).await?.id;
    println!("{id}");
    let app = client.wait(&id).await?;
    match app.final_status() {
        FinalStatus::Succeeded => Ok(()),
        _ => Err(app.diagnostics.into()),
    }
}

/// The AM's half. What it prints is in `heddle logs`.
async fn supervise(count: u32, launch: &Launch) -> Result<()> {
    let mut master = Registration::from_env()?.register().await?;
    let mut running: HashSet<String> = master.kept().iter().map(|grant| grant.container_id.clone()).collect();
    println!("{} took over {} containers", master.registered().attempt_id, running.len());

    let ask = Ask::new(Size::new(1024, 1));
    let mut done = 0;
    while done < count {
        master.ask(&ask, count.saturating_sub(done + running.len() as u32));
        master.set_progress(done as f32 / count as f32);
        let news = master.allocate(Duration::from_secs(5)).await?;

        for grant in news.granted {
            if done + running.len() as u32 >= count {
                master.release(&grant.container_id);
            } else if let Err(error) = master.container(&grant)?.start(launch).await {
                println!("{} did not start: {error}", grant.container_id);
                master.release(&grant.container_id);
                // The next grant may well be on the same node.
                tokio::time::sleep(Duration::from_secs(1)).await;
            } else {
                running.insert(grant.container_id);
            }
        }
        for status in news.completed.into_iter().filter(|status| running.remove(&status.container_id)) {
            let exit = status.exit.unwrap_or_default();
            if exit.status == 0 {
                done += 1;
            } else if is_blameless(&exit) {
                println!("{} was lost: {}", status.container_id, exit.diagnostics);
            } else {
                let why = format!("{} ended with status {}. {}", status.container_id, exit.status, exit.diagnostics);
                return Ok(master.finish(FinalStatus::Failed, &why).await?);
            }
        }
    }
    Ok(master.finish(FinalStatus::Succeeded, "").await?)
}
