//! Owns the changes that a page can ask for. The manager applies its ACLs, as it does to any caller.

use axum::extract::State;
use axum::http::StatusCode;
use futures_util::StreamExt;
use heddle_proto::v1;
use heddle_proto::v1::admin_server::Admin;
use heddle_proto::v1::applications_server::Applications;
use heddle_proto::v1::plugins_server::Plugins;

use super::{Shared, Site};
use crate::caller::{Caller, Path};
use crate::fault::Result;

async fn done(site: &Site) -> Result<StatusCode> {
    site.forget().await;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn kill(State(site): Shared, Path(application_id): Path<String>, caller: Caller) -> Result<StatusCode> {
    site.manager.kill(caller.asks(v1::KillRequest { application_id, ..Default::default() })).await?;
    done(&site).await
}

pub async fn drain(State(site): Shared, Path(node): Path<String>, caller: Caller) -> Result<StatusCode> {
    site.manager.decommission(caller.asks(v1::DecommissionRequest { node, drain: Some(v1::Drain::default()) })).await?;
    done(&site).await
}

pub async fn recommission(State(site): Shared, Path(node): Path<String>, caller: Caller) -> Result<StatusCode> {
    site.manager.recommission(caller.asks(v1::RecommissionRequest { node })).await?;
    done(&site).await
}

pub async fn roll_back(
    State(site): Shared,
    Path((kind, name)): Path<(String, String)>,
    caller: Caller,
) -> Result<StatusCode> {
    let digest = caller.params.text("to").unwrap_or_default().to_owned();
    let mut answers =
        site.manager.rollback(caller.asks(v1::RollbackRequest { name, kind, digest })).await?.into_inner();
    answers.next().await.transpose()?;
    done(&site).await
}
