//! The agent's routes, after YARN's `NMWebServices`.

mod logs;
mod status;

use std::sync::Arc;

use axum::Router;
use axum::routing::{any, get};
use heddle_proto::v1::inspection_server::Inspection;

use crate::fault::unsupported_route;

/// YARN's other routes, beneath the same prefix.
const UNSUPPORTED: &[&str] =
    &["/auxiliaryservices", "/resources/{name}", "/yarn/sysfs/{user}/{app}", "/jstack/{*rest}"];

pub fn routes<A: Inspection>(agent: A) -> Router {
    let rest = Router::new()
        .route("/ws/v1/node/info", get(status::info::<A>))
        .route("/ws/v1/node/apps", get(status::applications::<A>))
        .route("/ws/v1/node/apps/{app}", get(status::application::<A>))
        .route("/ws/v1/node/containers", get(status::containers::<A>))
        .route("/ws/v1/node/containers/{container}", get(status::container::<A>))
        .route("/ws/v1/node/containers/{container}/logs", get(logs::listing::<A>))
        .route("/ws/v1/node/containers/{container}/logs/{file}", get(logs::framed::<A>))
        .route("/ws/v1/node/containerlogs/{container}/{file}", get(logs::framed::<A>));
    let rest =
        UNSUPPORTED.iter().fold(rest, |rest, path| rest.route(&format!("/ws/v1/node{path}"), any(unsupported_route)));
    rest.route("/ws/v1/node", get(status::info::<A>))
        .route("/node/containerlogs/{*path}", get(logs::page::<A>))
        .with_state(Arc::new(agent))
}
