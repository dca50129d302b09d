//! Owns the flags that describe an application and its containers, which several commands share.

use std::path::Path;
use std::time::Duration;

use clap::{Args, value_parser};
use heddle_client::{Launch, Size, Submission};

use crate::values::{BadValue, duration, memory_mb, resource};

#[derive(Args)]
pub struct JobOptions {
    /// Memory for each container, such as 512m or 1.5g
    #[arg(long, value_name = "SIZE", default_value = "1g", value_parser = memory_mb, allow_hyphen_values = true)]
    memory: i64,
    /// Virtual cores for each container
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(i64).range(1..), allow_negative_numbers = true)]
    vcores: i64,
    /// Another resource for each container, such as yarn.io/gpu=1
    #[arg(long = "resource", value_name = "NAME=N", value_parser = resource)]
    resources: Vec<(String, i64)>,
    /// The queue [default: as the cluster's placement rules say, else `default`]
    #[arg(long)]
    queue: Option<String>,
    /// Run on the room of this reservation
    #[arg(long, value_name = "ID")]
    reservation: Option<String>,
    /// The application's name [default: the program's]
    #[arg(long)]
    name: Option<String>,
    /// Within a queue, higher numbers go first
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Run on the nodes that have this label
    #[arg(long, value_name = "LABEL")]
    partition: Option<String>,
    /// A tag, by which `app list` can filter
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Kill the application after this long, such as 90s or 2h
    #[arg(long, value_name = "TIME", value_parser = lifetime)]
    lifetime: Option<Duration>,
    /// How long each container is likely to run, such as 10m. Plugins may go by it, and nothing is killed for it
    #[arg(long, value_name = "TIME", value_parser = duration)]
    expected_run_time: Option<Duration>,
    #[command(flatten)]
    pub extras: crate::launch_options::LaunchOptions,
    /// The program and its arguments. No shell reads them
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

impl JobOptions {
    pub fn size(&self) -> Size {
        self.resources.iter().fold(Size::new(self.memory, self.vcores), |size, (name, amount)| size.with(name, *amount))
    }

    pub fn launch(&self) -> Launch {
        self.extras.add_to(Launch::argv(&self.command))
    }

    pub fn program(&self) -> &str {
        &self.command[0]
    }

    pub fn name(&self) -> String {
        let program = Path::new(self.program()).file_name().unwrap_or_default();
        self.name.clone().unwrap_or_else(|| program.to_string_lossy().into_owned())
    }

    /// Adds the flags that were given to `submission`.
    pub fn describe(&self, mut submission: Submission) -> Submission {
        submission = self.queue.iter().fold(submission, Submission::queue);
        submission = self.reservation.iter().fold(submission, Submission::reservation);
        submission = self.priority.into_iter().fold(submission, Submission::priority);
        submission = self.partition.iter().fold(submission, Submission::partition);
        submission = self.partition.iter().fold(submission, Submission::master_partition);
        submission = self.lifetime.into_iter().fold(submission, Submission::lifetime);
        submission = self.tags.iter().fold(submission, Submission::tag);
        self.expected_run_time.into_iter().fold(submission, Submission::expected_run_time)
    }
}

/// The API takes zero for no limit.
fn lifetime(text: &str) -> Result<Duration, BadValue> {
    duration(text).and_then(|time| if time.as_secs() > 0 { Ok(time) } else { Err(BadValue::Expected("1s or more")) })
}
