//! What outlives a manager, and what daemons outlast.
//! Those that need ZooKeeper are in `tests/hadoop/failover.rs`.

mod connections;
mod history;
mod loss;
mod reload;
mod restart;
mod store;
mod tokens;

use heddle_client::{Master, Registration, Submission};
use heddle_test_support::jobs::{client, hold, lines};
use heddle_test_support::{Cluster, text};
pub use store::{limit_files, on_folders, with_limitable_files};

async fn unmanaged(cluster: &Cluster, name: &str) -> Master {
    let app = client(cluster).submit(&Submission::unmanaged(name)).await.unwrap();
    Registration::unmanaged(&client(cluster), &app).await.unwrap().register().await.unwrap()
}

fn ids(list: &[serde_json::Value]) -> Vec<&str> {
    list.iter().map(|item| text(&item["id"])).collect()
}
