//! `taskward serve`.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use serde_json::json;

use super::{
    console::{Console, Exit, say, warn},
    serve_mcp::Serving,
};
use crate::{
    error::Result,
    http::Url,
    serve::{Exposure, Identity, Server},
    supervisor::Options,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The address and port, or only a port of the loopback; 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8275", value_parser = address)]
    listen: SocketAddr,
    /// The certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Allow plain HTTP off the loopback, because something else protects the traffic
    #[arg(long)]
    behind_proxy: bool,
    /// An address by which clients reach it, such as https://tasks.example.com; may be repeated
    #[arg(long, value_name = "URL")]
    public_url: Vec<Url>,
    #[command(flatten)]
    serving: Serving,
}

pub async fn run(arguments: Arguments, options: Options, console: &Console) -> Result<Exit> {
    let Arguments { listen, tls_cert, tls_key, behind_proxy, public_url, serving } = arguments;
    let supervisor = serving.supervisor(options)?;
    let exposure = Exposure {
        address: listen,
        identity: tls_cert.zip(tls_key).map(|(certificate, key)| Identity { certificate, key }),
        is_behind_proxy: behind_proxy,
        public_urls: public_url,
    };
    let server = Server::bind(supervisor.clone(), exposure).await?;
    let (url, mcp) = (server.url(), server.mcp_url());
    console.show(&json!({ "url": url, "mcp": mcp }), |_| {
        say(format_args!("Dashboard  {url}\nMCP        {mcp}"));
    });
    if !server.admits_anyone() {
        warn("Nobody is admitted yet; `taskward token create NAME --scope write` makes a token.");
    }
    tokio::select! {
        never = server.run() => match never {},
        never = serving.attend(&supervisor) => never,
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    let on_loopback = port.map(|port| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|_| text.parse())
        .map_err(|_| "write it as 8275, 0.0.0.0:8275 or [::1]:8275")
}
