//! An agent's metrics.

use axum::extract::State;
use heddle_agent::{Handle, Vitals};

use super::sheet::Sheet;
use super::{plugins, process};
use crate::caller::Caller;
use crate::fault::Result;

pub async fn scrape(State(agent): State<Handle>, caller: Caller) -> Result<Sheet> {
    super::admit(&caller, agent.is_admin(caller.for_agent())).await?;
    let mut sheet = process::sheet("agent").await;
    let Vitals { is_connected, is_healthy, size, held, containers, ended, cache_bytes, unfit_folders, plugins } =
        agent.vitals().await;
    let others = Vec::from_iter(size.others.keys().map(String::as_str));

    sheet.gauge("heddle_agent_connected", "1 if it is registered, and the manager answers.").set(is_connected);
    sheet.gauge("heddle_agent_healthy", "1 if the node passed its last health check.").set(is_healthy);
    sheet.gauge("heddle_agent_capacity", "What the node offers.").add_resources(&[], Some(&size), &others);
    sheet.gauge("heddle_agent_allocated", "What its containers hold.").add_resources(&[], Some(&held), &others);
    for (state, count) in containers {
        sheet.gauge("heddle_agent_containers", "Live containers.").add(&[("state", state)], count as f64);
    }
    for (outcome, count) in ended {
        let family = sheet.counter("heddle_agent_containers_ended", "Containers that have ended.");
        family.add(&[("outcome", outcome)], count as f64);
    }
    sheet.gauge("heddle_agent_cache_bytes", "The size of the files and images fetched.").set(cache_bytes as f64);
    sheet
        .gauge("heddle_agent_unfit_folders", "Local and log folders that are full or cannot be written.")
        .set(unfit_folders as f64);
    plugins::add(&mut sheet, &plugins);
    Ok(sheet)
}
