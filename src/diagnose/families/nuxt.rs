//! Nuxt, which words Vite's lines in its own way, and its server Nitro.

use super::*;

#[rustfmt::skip]
pub(super) static FAMILY: Family = Family {
    name: "nuxt",
    kind: ToolKind::OnDemand,
    rules: &[
        watcher(Ready, r"^(?:\[nitro\] )?✔ (?<message>Nuxt Nitro server built.*)"),
        watcher(Reload, r"^ℹ (?:hmr update|page reload) "),
        watcher(Restart, r"^ℹ .*Restarting Nuxt"),
        rule(RuntimeError, r"^\s*✖ (?<message>\w*Error\b.*)"),
    ],
};
