//! The built-in rules: one table for each family of tools.

mod angular;
mod c;
mod esbuild;
mod generic;
mod go;
mod js_tests;
mod jvm;
mod linters;
mod next;
mod node;
mod nuxt;
mod pytest;
mod python;
mod requests;
mod rust;
mod scripting;
mod typescript;
mod vite;
mod webpack;

use super::rule::{Family, Role::*, ToolKind, rule, watcher};

/// The first rule that matches decides, so the more general families come last.
pub(super) static FAMILIES: &[&Family] = &[
    &typescript::FAMILY,
    &vite::FAMILY,
    &esbuild::FAMILY,
    &next::FAMILY,
    &nuxt::FAMILY,
    &angular::FAMILY,
    &webpack::FAMILY,
    &js_tests::FAMILY,
    &linters::FAMILY,
    &pytest::FAMILY,
    &python::FAMILY,
    &rust::FAMILY,
    &go::FAMILY,
    &jvm::FAMILY,
    &c::FAMILY,
    &scripting::FAMILY,
    &node::FAMILY,
    &requests::FAMILY,
    &generic::FAMILY,
];

/// The family of a task's own patterns.
pub(super) static TASK: Family = Family { name: "task", kind: ToolKind::Builder, rules: &[] };
