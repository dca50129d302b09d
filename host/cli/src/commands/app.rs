//! `heddle app`.

use std::time::{Duration, SystemTime};

use anyhow::bail;
use clap::{Subcommand, value_parser};
use heddle_client::v1::{Application, ApplicationState, Attempt, FinalStatus};
use heddle_client::{Client, Filter, Listing, Submission};
use heddle_core::{AppId, AttemptId};

use crate::job_options::JobOptions;
use crate::output::table::{Fields, Table};
use crate::output::text::{self, Word};
use crate::output::{Format, json, terminal};
use crate::values::duration;

#[derive(Subcommand)]
pub enum Command {
    /// List applications, the oldest first
    #[command(after_help = "Example: heddle app list --state running,accepted --user ann")]
    List {
        /// Only those in these states, such as running,accepted
        #[arg(long = "state", value_name = "STATE", value_delimiter = ',', value_parser = ApplicationState::parse)]
        states: Vec<ApplicationState>,
        /// Only this user's
        #[arg(long)]
        user: Option<String>,
        /// Only those in this queue
        #[arg(long)]
        queue: Option<String>,
        /// Only those with one of these tags
        #[arg(long = "tag", value_name = "TAG")]
        tags: Vec<String>,
        /// Only the newest so many
        #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
        limit: Option<u32>,
        /// Also those that have left the manager's memory
        #[arg(long)]
        history: bool,
    },
    /// List the events that an application has published
    #[command(after_help = "Example: heddle app events application_1700000000000_0001")]
    Events {
        /// The application's id
        app: AppId,
    },
    /// Show an application, its attempts and why it waits
    #[command(after_help = "Example: heddle app status application_1700000000000_0001")]
    Status {
        /// The application's id
        app: AppId,
    },
    /// Run a command as an application master (AM), and print the application's id
    #[command(after_help = "Example: heddle app submit --name nightly --memory 2g -- /opt/jobs/master --full")]
    Submit {
        #[command(flatten)]
        job: Box<JobOptions>,
        /// How many attempts may fail [default: the cluster's]
        #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
        max_attempts: Option<u32>,
        /// Pass running containers from a failed attempt to the next
        #[arg(long)]
        keep_containers: bool,
    },
    /// Kill an application and its containers
    #[command(after_help = "Example: heddle app kill application_1700000000000_0001 --message 'wrong input'")]
    Kill {
        /// The application's id
        app: AppId,
        /// Why, for its diagnostics
        #[arg(long)]
        message: Option<String>,
    },
    /// Move an application to another queue
    #[command(after_help = "Example: heddle app move application_1700000000000_0001 root.batch")]
    Move {
        /// The application's id
        app: AppId,
        /// Its name or its path
        queue: String,
    },
    /// Change an application's priority. Higher numbers go first
    #[command(after_help = "Example: heddle app priority application_1700000000000_0001 5")]
    Priority {
        /// The application's id
        app: AppId,
        /// The new priority
        #[arg(allow_negative_numbers = true)]
        priority: i32,
    },
    /// Set how much longer an application may run
    #[command(after_help = "Example: heddle app lifetime application_1700000000000_0001 2h")]
    Lifetime {
        /// The application's id
        app: AppId,
        /// From now, such as 90s or 2h
        #[arg(value_parser = duration)]
        time: Duration,
    },
    /// Fail an attempt. Another follows if the application has any left
    #[command(after_help = "Example: heddle app fail-attempt application_1700000000000_0001")]
    FailAttempt {
        /// An attempt, or an application for its newest
        #[arg(value_name = "ATTEMPT|APP")]
        id: String,
    },
}

pub async fn execute(command: Command, client: &Client, format: Format) -> anyhow::Result<()> {
    let confirm =
        |app: &Application, news: String| format.confirm(json::application(app), format!("{} {news}", app.id));
    // For a change that admission plugins review.
    let confirm_reviewed = |app: &Application, news: String| {
        app.amendments.iter().for_each(terminal::say);
        confirm(app, news)
    };
    match command {
        Command::List { states, user, queue, tags, limit, history } => {
            let mut filter = states.into_iter().fold(Filter::default().history(history), Filter::state);
            filter = user.into_iter().fold(filter, Filter::user);
            filter = queue.into_iter().fold(filter, Filter::queue);
            filter = tags.into_iter().fold(filter, Filter::tag);
            let apps = client.list_applications(&limit.into_iter().fold(filter, Filter::limit)).await?;
            format.show(json::list(&apps.items, json::listed_application), table(&apps.items))?;
            if apps.is_cut {
                terminal::say(format_args!("these are the newest {}; a higher --limit gives more", apps.items.len()));
            }
            apps.missing.iter().for_each(terminal::say);
            Ok(())
        }
        Command::Events { app } => {
            let Listing { items: events, missing, .. } = client.list_events(&app.to_string()).await?;
            let rows = events.iter().map(|event| {
                let info: Vec<_> = event.info.iter().map(|(key, value)| format!("{key}={value}")).collect();
                [text::moment(event.time), event.kind.clone(), event.subject.clone(), info.join(" ")]
            });
            format.show(json::list(&events, json::event), Table::new(["TIME", "KIND", "SUBJECT", "INFO"], rows))?;
            missing.iter().for_each(terminal::say);
            Ok(())
        }
        Command::Status { app } => {
            let app = client.application(&app.to_string()).await?;
            format.show(json::application(&app), status(&app))
        }
        Command::Submit { job, max_attempts, keep_containers } => {
            job.extras.check()?;
            let submission = Submission::managed(job.name(), job.size(), job.launch()).keep_containers(keep_containers);
            let submission = max_attempts.into_iter().fold(job.describe(submission), Submission::max_attempts);
            let app = client.submit(&submission).await?;
            if app.state() == ApplicationState::Failed {
                bail!("{} failed: {}", app.id, app.diagnostics);
            }
            app.amendments.iter().for_each(terminal::say);
            format.confirm(json::application(&app), &app.id)
        }
        Command::Kill { app, message } => {
            let app = client.kill(&app.to_string(), &message.unwrap_or_default()).await?;
            confirm(&app, format!("is {}", app.state().word()))
        }
        Command::Move { app, queue } => {
            let app = client.move_to_queue(&app.to_string(), &queue).await?;
            confirm_reviewed(&app, format!("is in {}", app.queue))
        }
        Command::Priority { app, priority } => {
            let app = client.set_priority(&app.to_string(), priority).await?;
            let cap = if app.priority < priority && app.amendments.is_empty() {
                ", the most that yarn.cluster.max-application-priority allows"
            } else {
                ""
            };
            confirm_reviewed(&app, format!("has priority {}{cap}", app.priority))
        }
        Command::Lifetime { app, time } => {
            let app = client.set_deadline(&app.to_string(), SystemTime::now() + time).await?;
            confirm_reviewed(&app, format!("may run until {}", text::moment(app.deadline)))
        }
        Command::FailAttempt { id } => {
            let attempt = match id.parse::<AppId>() {
                Ok(_) => match client.application(&id).await?.attempts.pop() {
                    Some(attempt) => attempt.id,
                    None => bail!("{id} has no attempt yet"),
                },
                Err(_) => id.parse::<AttemptId>()?.to_string(),
            };
            let app = client.fail_attempt(&attempt).await?;
            confirm(&app, format!("is {}, since {attempt} has failed", app.state().word()))
        }
    }
}

fn table(apps: &[Application]) -> Table<9> {
    let rows = apps.iter().map(|app| {
        [
            app.id.clone(),
            app.user.clone(),
            app.queue.clone(),
            app.state().word().into(),
            result(app).into(),
            format!("{:.0}%", app.progress * 100.0),
            app.containers.to_string(),
            text::age(app.submitted),
            app.name.clone(),
        ]
    });
    Table::new(["ID", "USER", "QUEUE", "STATE", "RESULT", "DONE", "CONTAINERS", "AGE", "NAME"], rows).sparing(&[
        "CONTAINERS",
        "DONE",
        "AGE",
        "QUEUE",
        "RESULT",
        "USER",
    ])
}

fn result(app: &Application) -> &'static str {
    if app.final_status() == FinalStatus::Undefined { "" } else { app.final_status().word() }
}

pub fn status(app: &Application) -> Fields {
    let fields = Fields::default()
        .with("Application", &app.id)
        .with("Name", &app.name)
        .with("Type", &app.kind)
        .with("User", &app.user)
        .with("Queue", &app.queue)
        .with("Priority", app.priority)
        .with("Tags", app.tags.join(", "))
        .with("Expected run time", expected_run_time(app))
        .with("Admission", app.amendments.join("\n"))
        .with("State", app.state().word())
        .with("Result", result(app))
        .with("Waiting", &app.waiting)
        .with("Progress", text::percent(app.progress.into()))
        .with("Submitted", text::moment(app.submitted))
        .with("Finished", text::moment(app.finished))
        .with("Deadline", text::moment(app.deadline))
        .with("Containers", app.containers)
        .with("Used", text::resources(&app.used))
        .with("Pending", text::resources(&app.pending))
        .with("Logs", logs(app))
        .with("Diagnostics", &app.diagnostics);
    app.attempts.iter().fold(fields, |fields, attempt| fields.with("Attempt", describe(attempt, app)))
}

fn expected_run_time(app: &Application) -> String {
    match app.expected_run_ms {
        0 => String::new(),
        ms => humantime::format_duration(Duration::from_millis(ms)).to_string(),
    }
}

/// Nothing where logs are not aggregated.
fn logs(app: &Application) -> String {
    let state = app.log_state().word();
    if app.log_state == 0 { String::new() } else { format!("{state}\n{}", app.log_problem).trim_end().into() }
}

fn describe(attempt: &Attempt, app: &Application) -> String {
    let mut lines = vec![format!("{} {}", attempt.id, attempt.state().word())];
    if !attempt.master_container_id.is_empty() {
        let exit = attempt.master_exit_status.map(|status| format!(", exit status {status}")).unwrap_or_default();
        lines.push(format!("AM in {} on {}{exit}", attempt.master_container_id, attempt.master_node_id));
    }
    lines.push(attempt.tracking_url.clone());
    if !app.diagnostics.contains(&attempt.diagnostics) {
        lines.push(attempt.diagnostics.clone());
    }
    lines.retain(|line| !line.is_empty());
    lines.join("\n")
}
