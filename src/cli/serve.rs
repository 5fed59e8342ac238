//! `taskward serve`.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use serde_json::json;

use super::{
    console::{Console, Exit, say, warn},
    server_flags::ServerFlags,
};
use crate::{
    error::{Error, Result},
    http::Url,
    os,
    serve::{Identity, ListenOptions, MCP_PATH, Server, sign_in_link, sign_in_page},
    supervisor::{Options, Supervisor},
};

const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8275);

#[derive(clap::Args)]
pub struct Arguments {
    /// The address and port, or only a port of the loopback; 0 picks a free one (default 127.0.0.1:8275)
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Open the dashboard, signed in by a one-time link; of the running server if there is one
    #[arg(long)]
    open: bool,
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
    server_flags: ServerFlags,
}

pub async fn run(arguments: Arguments, options: Options, console: &Console) -> Result<Exit> {
    let Arguments { listen, open, tls_cert, tls_key, behind_proxy, public_url, server_flags } =
        arguments;
    let supervisor = server_flags.supervisor(options)?;
    let presence = supervisor.presence();
    let running = || match listen.filter(|it| it.port() != 0) {
        Some(address) => presence.url_at(address),
        None => presence.url_at(DEFAULT_ADDRESS).or_else(|| presence.latest_url()),
    };
    if open && let Some(url) = running() {
        warn(format_args!("Opening the server that is already running at {url}, as it is."));
        show_urls(console, &supervisor, &url, Some(sign_in_link(&supervisor, &url).await?));
        return Ok(Exit::Success);
    }
    let listen_options = ListenOptions {
        address: listen.unwrap_or(DEFAULT_ADDRESS),
        identity: tls_cert.zip(tls_key).map(|(certificate, key)| Identity { certificate, key }),
        is_behind_proxy: behind_proxy,
        public_urls: public_url,
    };
    let server = Server::bind(supervisor.clone(), listen_options).await?;
    let url = server.url();
    let _announced = presence.announce(server.address(), url);
    // The link is made only on request, since this output may go to a log that others can read.
    let link = if open { Some(sign_in_link(&supervisor, url).await?) } else { None };
    show_urls(console, &supervisor, url, link);
    if !open && !server.admits_anyone() {
        warn("Nobody is admitted yet: use `taskward serve --open` or `taskward token create`.");
    }
    tokio::select! {
        never = server.run() => match never {},
        never = server_flags.run_beside_server(&supervisor) => never,
    }
}

fn show_urls(console: &Console, supervisor: &Supervisor, url: &str, link: Option<String>) {
    let mcp = format!("{url}{MCP_PATH}");
    let mut answer = json!({ "url": url, "mcp": mcp });
    let mut text = format!("Dashboard  {url}\nMCP        {mcp}");
    if let Some(link) = &link {
        answer["sign_in"] = link.as_str().into();
        text = format!("{text}\nSign in    {link}");
    }
    console.show(&answer, |_| say(text));
    if let Some(Err(cause)) = link.as_deref().map(|link| open_browser(supervisor, link)) {
        warn(format_args!("No browser could be started ({cause}); open the link yourself."));
    }
}

fn open_browser(supervisor: &Supervisor, link: &str) -> Result<()> {
    let Some(program) = os::browser_program() else { return Ok(()) };
    let started = os::open_with(&program, sign_in_page(supervisor, link)?);
    started.map_err(|cause| Error::invalid(format!("{}: {cause}", program.display())))
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    let on_loopback = port.map(|port| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|_| text.parse())
        .map_err(|_| "write it as 8275, 0.0.0.0:8275 or [::1]:8275")
}
