//! What clients and AMs do to applications and their containers.

pub(crate) mod asks;
mod attempts;
mod containers;
mod control;
pub(crate) mod expected_run;
pub(crate) mod master;
pub(crate) mod opportunistic;
pub(crate) mod record;
pub(crate) mod resize;
pub(crate) mod submit;
pub(crate) mod tether;
