//! Owns what follows an application's end: its local files go, its logs are uploaded, and in time they go too.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use heddle_proto::v1::LogState;
use heddle_transport::now_ms;
use tokio::time::sleep;

use crate::applications::Application;
use crate::blocking;
use crate::monitor::size_of;
use crate::node::Node;
use crate::removal::remove;
use crate::states::application::{Event, State};

/// The pause before an upload is tried again doubles from the one to the other.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(300);

/// Goes on from whatever state the application is in. None of its containers may be running.
pub async fn finish(node: Arc<Node>, application: Arc<Application>) {
    let (clearing, own) = (node.clone(), application.clone());
    blocking(move || {
        own.step(Event::Finish);
        if own.state() == State::Finishing {
            clearing.services.finish(own.id);
            clearing.disks.remove_application(own.id, &own.user);
            clearing.cache.forget(own.id);
            own.step(Event::Cleared);
        }
    })
    .await;

    if application.state() != State::Uploading {
        return;
    }
    let mut pause = FIRST_PAUSE;
    let is_uploaded = loop {
        let Some(aggregation) = &node.settings.aggregation else { break false };
        if application.state() != State::Uploading {
            return;
        }
        match aggregation.upload(&node, &application, false).await {
            Ok(()) => break aggregation.removes_local,
            Err(_) if age(&application) >= node.settings.log_retention => break false,
            // The next agent tries again.
            Err(_) if node.closing.run_until_cancelled(sleep(pause)).await.is_none() => return,
            Err(_) => pause = MAX_PAUSE.min(pause * 2),
        }
    };
    blocking(move || {
        let size =
            || node.disks.application_log_dirs(application.id).map(|dir| size_of(&dir, fs::Metadata::len)).sum::<u64>();
        let is_large = |limit| node.settings.aggregation.is_none() && size() > limit;
        if application.step(Event::LogsHandled) && (is_uploaded || node.settings.large_log_bytes.is_some_and(is_large))
        {
            remove_rest(&node, &application);
        }
    })
    .await;
}

/// For an application that never ran anything here, of which the manager still expects to hear.
pub fn finish_unknown(node: &Node, app: heddle_core::AppId) {
    if node.settings.aggregation.is_some() {
        node.report_logs(app, LogState::Succeeded, String::new());
    }
}

/// Treats every running application as ended, for an agent that does not keep containers. They may be running under
/// another agent that shares a local folder, and then their files there wait for as long as their logs. Blocks.
pub fn abandon_applications(node: &Node) {
    let mut abandoned = node.applications.all();
    abandoned.retain(|application| matches!(application.state(), State::Running | State::Finishing));
    abandoned.iter().for_each(|application| node.services.finish(application.id));
    node.disks
        .abandon(&abandoned.iter().map(|application| (application.id, application.user.clone())).collect::<Vec<_>>());
    for application in abandoned {
        node.cache.forget(application.id);
        application.step(Event::Finish);
        application.step(Event::Cleared);
    }
}

/// Removes all that is left of the applications whose logs have passed their retention. Blocks.
pub fn remove_old(node: &Node) {
    for application in node.applications.all() {
        if application.state() == State::Finished && age(&application) >= node.settings.log_retention {
            remove_rest(node, &application);
        }
    }
}

fn remove_rest(node: &Node, application: &Application) {
    if age(application) >= node.settings.log_retention {
        node.disks.remove_application(application.id, &application.user);
    }
    node.disks.application_log_dirs(application.id).for_each(|dir| remove(&dir));
    node.store.uploads.remove(&application.id.to_string());
    node.applications.remove(application.id);
}

fn age(application: &Application) -> Duration {
    Duration::from_millis(now_ms().saturating_sub(application.record().since))
}
