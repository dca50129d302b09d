//! The agent's routes, after YARN's `NMWebServices`.

mod logs;
mod status;

use axum::Router;
use axum::routing::{any, get};
use heddle_agent::Handle;

use crate::fault::unsupported_route;

/// YARN's other routes, beneath the same prefix.
const UNSUPPORTED: &[&str] =
    &["/auxiliaryservices", "/resources/{name}", "/yarn/sysfs/{user}/{app}", "/jstack/{*rest}"];

pub fn routes(agent: Handle) -> Router {
    let rest = Router::new()
        .route("/ws/v1/node/info", get(status::info))
        .route("/ws/v1/node/apps", get(status::applications))
        .route("/ws/v1/node/apps/{app}", get(status::application))
        .route("/ws/v1/node/containers", get(status::containers))
        .route("/ws/v1/node/containers/{container}", get(status::container))
        .route("/ws/v1/node/containers/{container}/logs", get(logs::listing))
        .route("/ws/v1/node/containers/{container}/logs/{file}", get(logs::framed))
        .route("/ws/v1/node/containerlogs/{container}/{file}", get(logs::framed));
    let rest =
        UNSUPPORTED.iter().fold(rest, |rest, path| rest.route(&format!("/ws/v1/node{path}"), any(unsupported_route)));
    rest.route("/ws/v1/node", get(status::info)).route("/node/containerlogs/{*path}", get(logs::page)).with_state(agent)
}
