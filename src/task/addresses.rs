//! The addresses on which a task will take its declared port.

use std::net::IpAddr;

use super::{EnvValue, Spec};
use crate::os;

impl Spec {
    /// The addresses of this machine that the command or its variables name, as in
    /// `--host 127.0.0.2`. Where they name none, those of `localhost`.
    pub fn addresses_for(&self, port: u16) -> Vec<IpAddr> {
        let is_about_binding = |name: &str| ["HOST", "BIND", "LISTEN", "ADDR"].contains(&name);
        let values = self.env.iter().filter(|(name, _)| is_about_binding(name));
        let texts = values.map(|(_, value)| match value {
            EnvValue::Literal(text) | EnvValue::Template { template: text } => text.clone(),
        });
        let mut addresses: Vec<IpAddr> = texts
            .chain([self.command.to_string()])
            .flat_map(|text| addresses_in(&text, port))
            .filter(|address| os::is_own_address(*address))
            .collect();
        if addresses.is_empty() {
            addresses.extend(os::LOCALHOST);
        }
        addresses
    }
}

/// The addresses that stand alone or before `port`. One with another port is another server's.
fn addresses_in(text: &str, port: u16) -> Vec<IpAddr> {
    let parse = |host: &str| match host.trim_matches(['[', ']']) {
        "localhost" => Some(os::LOCALHOST.to_vec()),
        host => host.parse().ok().map(|address| vec![address]),
    };
    let suffixes = [format!(":{port}"), ":$PORT".into(), ":${PORT}".into()];
    let of_word = |word: &str| {
        parse(word).or_else(|| suffixes.iter().find_map(|it| parse(word.split_once(it)?.0)))
    };
    let words = text.split(|c: char| c.is_whitespace() || "=,;'\"()".contains(c));
    words.filter_map(of_word).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_names_where_it_binds_and_not_where_it_connects() {
        for (command, expected) in [
            ("vite --host=127.0.0.2 --port $PORT", "127.0.0.2"),
            ("gunicorn -b '[::1]:8000' app", "::1"),
            ("docker run -p 127.0.0.3:$PORT:80 web", "127.0.0.3"),
            ("serve --host localhost", "127.0.0.1 ::1"),
            ("api --db 127.0.0.1:5432 --proxy http://127.0.0.1:8000 --version 1.2.3", ""),
        ] {
            let found: Vec<_> = addresses_in(command, 8000).iter().map(IpAddr::to_string).collect();
            assert_eq!(found.join(" "), expected, "{command}");
        }
    }
}
