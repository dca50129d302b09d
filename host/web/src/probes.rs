//! Owns the routes for supervisors and load balancers. They need no credentials, and a manager on standby answers them.

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use heddle_transport::{Condition, Probe};

pub const ALIVE_PATH: &str = "/healthz";
pub const READY_PATH: &str = "/readyz";

pub fn routes<P: Probe>(daemon: P) -> Router {
    Router::new().route(ALIVE_PATH, get(alive::<P>)).route(READY_PATH, get(ready::<P>)).with_state(daemon)
}

async fn alive<P: Probe>(State(daemon): State<P>) -> (StatusCode, String) {
    match daemon.condition().await {
        Condition::Ready | Condition::NotReady(_) => (StatusCode::OK, "alive\n".into()),
        Condition::Stuck(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("stuck: {why}\n")),
    }
}

async fn ready<P: Probe>(State(daemon): State<P>) -> (StatusCode, String) {
    match daemon.condition().await {
        Condition::Ready => (StatusCode::OK, "ready\n".into()),
        Condition::NotReady(why) | Condition::Stuck(why) => {
            (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {why}\n"))
        }
    }
}
