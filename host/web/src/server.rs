//! Owns the start and the stop of a daemon's HTTP server.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use axum::http::header::{HeaderValue, X_CONTENT_TYPE_OPTIONS};
use axum::response::Response;
use axum::{Extension, Router, middleware};
use heddle_config::Config;
use heddle_manager::Manager;
use heddle_security::Security;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::identity::{self, Door};
use crate::settings::{MANAGER_KEYS, Settings, no_https};
use crate::{caller, cluster, fault, metrics, node, pages, probes, proxy, standby};

/// Serves until it is dropped.
pub struct Server {
    url: String,
    tracking_root: String,
    _task: JoinSet<()>,
}

impl Server {
    /// Listens where `config` says. `None` if it forbids plain HTTP.
    pub fn for_manager(config: &Config, manager: &Manager) -> anyhow::Result<Option<Server>> {
        let Some(address) = MANAGER_KEYS.read(config)? else {
            tracing::warn!("{}", no_https(config));
            return Ok(None);
        };
        let listener = address.listen(config, manager.address().ip())?;
        let source = source_ip(config, listener.local_addr()?.ip());
        let own = cluster::routes(manager.handle().clone()).merge(pages::routes(manager.handle().clone(), config));
        let routes = [own, proxy::routes(manager.handle().clone(), source)];
        let [own, proxied] = routes.map(|routes| standby::redirect(routes, config, manager.handle()));
        let host = MANAGER_KEYS.named_host(config).map(|(_, host)| host);
        // Each manager answers these for itself.
        let own =
            own?.merge(metrics::for_manager(manager.handle().clone())).merge(probes::routes(manager.handle().clone()));
        Server::start(config, own, proxied?, (listener, manager.handle().security().clone()), host).map(Some)
    }

    /// The agent binds `listener` itself, since it tells the manager of the port.
    pub fn for_agent(config: &Config, agent: heddle_agent::Handle, listener: TcpListener) -> anyhow::Result<Server> {
        let security = Security::read(config, heddle_security::Daemon::Agent)?;
        let own = node::routes(agent.clone()).merge(metrics::for_agent(agent.clone())).merge(probes::routes(agent));
        Server::start(config, own, Router::new(), (listener, security), None)
    }

    /// `http://host:port`, where it listens.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// What comes before `/proxy/APP/` in the tracking URLs that the manager gives to clients on any machine.
    pub fn tracking_root(&self) -> &str {
        &self.tracking_root
    }

    fn start(
        config: &Config,
        own: Router,
        proxied: Router,
        (listener, security): (TcpListener, Security),
        host: Option<&str>,
    ) -> anyhow::Result<Server> {
        let own = own.fallback(fault::no_route).method_not_allowed_fallback(fault::wrong_method);
        let routes = own.layer(middleware::map_response(keep_type)).merge(proxied);
        let routes = routes.layer(middleware::from_fn(crate::cookie::answer_options));
        let (settings, address) = (Settings::read(config)?, listener.local_addr()?);
        let named =
            host.filter(|host| !matches!(*host, "0.0.0.0" | "[::]")).map(|host| format!("{host}:{}", address.port()));
        let tracker = settings.proxy.clone().or(named).unwrap_or_else(|| address.to_string());
        let door = Door { security: security.clone(), https_only: heddle_transport::is_https_only(config) };
        let scheme = if door.https_only { "https" } else { "http" };
        let routes = routes.layer(middleware::from_fn_with_state(door, identity::authenticate));
        let routes = routes.layer(middleware::from_fn(caller::guard)).layer(Extension(settings));
        // A router's layers run after it has chosen a route, so the path is put right outside it.
        let routes = Router::new().fallback_service(routes).layer(middleware::map_request(caller::drop_final_slash));
        let mut task = JoinSet::new();
        task.spawn(heddle_transport::serve_http(routes, heddle_transport::Listener::new(listener, security, &[])));
        Ok(Server { url: format!("{scheme}://{address}"), tracking_root: format!("{scheme}://{tracker}"), _task: task })
    }
}

/// Logs and names are users' text, which a browser must not take for a page.
async fn keep_type(mut response: Response) -> Response {
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// Where the proxy calls AMs from. Hadoop's `AmIpFilter` turns away any address but those of the configured host.
fn source_ip(config: &Config, listening: IpAddr) -> Option<IpAddr> {
    let named = || {
        let (_, host) = MANAGER_KEYS.named_host(config)?;
        Some(format!("{host}:0").to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6)?.ip())
    };
    if listening.is_unspecified() { named().filter(|ip| !ip.is_unspecified()) } else { Some(listening) }
}
