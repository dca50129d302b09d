//! The daemons' HTTP side: YARN's REST routes, applications' tracking URLs, and containers' logs.
//!
//! Every route is an adapter onto the native API, which it calls in process. No rule about the cluster lives here.
//! `docs/rest.md` lists the routes.

mod caller;
mod cluster;
mod cookie;
mod fault;
mod field;
mod identity;
mod node;
mod params;
mod proxy;
mod server;
mod settings;
mod shapes;
mod standby;

pub use server::Server;
pub use settings::check;
