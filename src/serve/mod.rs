//! The HTTP front end: MCP and the dashboard. It keeps no task state, so it may be killed at will.
//!
//! A request passes these in order, and each can only refuse it or hand it on:
//!
//! ```text
//! listener          how many connections, how slow, and TLS
//! site              whether Host and Origin are this server's
//! auth              who is asking (tokens, oauth), for as long as the answer lasts
//! mcp, dashboard    what is asked; a write needs the scope for it, and goes into the audit log
//! ```

mod auth;
mod body;
mod dashboard;
mod listener;
mod mcp;
mod oauth;
mod refusal;
mod site;
mod tls;

use std::{convert::Infallible, net::SocketAddr, sync::Arc};

use axum::{
    middleware::from_fn_with_state,
    routing::{any, get},
};
pub use dashboard::{sign_in_link, sign_in_page};
pub use tls::Identity;

use crate::{
    error::{Error, Result},
    http::Url,
    os,
    supervisor::{Audit, Supervisor, Tokens},
};

pub const MCP_PATH: &str = "/mcp";

/// Where a server listens, and how it is reached.
pub struct ListenOptions {
    pub address: SocketAddr,
    pub identity: Option<Identity>,
    /// Something else encrypts the traffic, or keeps the network private.
    pub is_behind_proxy: bool,
    /// Its other addresses. The first is the one that it calls itself by.
    pub public_urls: Vec<Url>,
}

/// A server that is listening, and answers once it is run.
pub struct Server {
    listener: listener::Listener,
    app: Arc<App>,
}

/// What all requests share.
struct App {
    supervisor: Supervisor,
    site: site::Site,
    tokens: Tokens,
    oauth: Option<oauth::Verifier>,
    audit: Audit,
    clients: mcp::Clients,
    streams: dashboard::Streams,
}

impl Server {
    pub async fn bind(supervisor: Supervisor, listen_options: ListenOptions) -> Result<Self> {
        let ListenOptions { address, identity, is_behind_proxy, public_urls } = listen_options;
        if !(address.ip().to_canonical().is_loopback() || identity.is_some() || is_behind_proxy) {
            return Err(Error::invalid(format!(
                "other machines can reach {address}, and tokens would travel in the clear; give \
                 --tls-cert and --tls-key, or --behind-proxy if something else protects the traffic"
            )));
        }
        os::raise_open_limit();
        let (issuer, tokens) = (supervisor.oauth()?, supervisor.tokens());
        // A damaged file is better reported now than to the first client.
        tokens.list()?;
        let tls = identity.as_ref().map(tls::Acceptor::new).transpose()?;
        let listener = listener::Listener::bind(address, tls).await?;
        let site = site::Site::new(listener.scheme(), listener.address(), &public_urls)?;
        let oauth = issuer.map(|it| oauth::Verifier::new(it, site.url())).transpose()?;
        let app = App {
            audit: supervisor.audit(),
            clients: mcp::Clients::default(),
            streams: dashboard::Streams::default(),
            supervisor,
            site,
            tokens,
            oauth,
        };
        Ok(Self { listener, app: Arc::new(app) })
    }

    /// With no final slash.
    pub fn url(&self) -> &str {
        self.app.site.url()
    }

    /// With the port that it took.
    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// Whether any credential exists that it would admit.
    pub fn admits_anyone(&self) -> bool {
        self.app.oauth.is_some() || self.app.tokens.list().is_ok_and(|all| !all.is_empty())
    }

    pub async fn run(self) -> Infallible {
        let app = self.app;
        let guarded = dashboard::guarded_routes()
            .route(MCP_PATH, any(mcp::answer))
            .route_layer(from_fn_with_state(app.clone(), auth::guard));
        let open = dashboard::open_routes()
            .route(oauth::METADATA_PATH, get(oauth::metadata))
            .route(&format!("{}{MCP_PATH}", oauth::METADATA_PATH), get(oauth::metadata))
            .fallback(refusal::no_such_path);
        let router = guarded.merge(open).layer(from_fn_with_state(app.clone(), site::guard));
        self.listener.serve(router.with_state(app)).await
    }
}
