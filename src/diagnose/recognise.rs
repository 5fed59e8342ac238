//! Finds the rule that a line matches.
//!
//! Compiling every rule would cost more than most checks do. So one search for the literal text that
//! the rules require picks the candidates, and a rule is compiled when it first is one.

use std::{
    path::Path,
    sync::{LazyLock, OnceLock},
};

use aho_corasick::AhoCorasick;
use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::{
    ParserBuilder,
    hir::{Hir, HirKind},
};

use super::{
    Patterns,
    families::{FAMILIES, TASK},
    problem::Place,
    rule::{Family, Role, Rule, SHORTHANDS},
};

static INDEX: LazyLock<Index> = LazyLock::new(Index::new);

/// What a recognised line says.
#[derive(Debug)]
pub(super) struct Mark<'a> {
    pub family: &'static Family,
    pub role: Role,
    pub watches: bool,
    pub message: &'a str,
    pub title: Option<&'a str>,
    pub place: Place,
}

/// Matches a line against the built-in rules.
pub(super) fn recognise(line: &str) -> Option<Mark<'_>> {
    let Index { cues, owners, matchers } = &*INDEX;
    let mut candidates: Vec<usize> =
        cues.find_overlapping_iter(line).map(|cue| owners[cue.pattern()]).collect();
    candidates.sort_unstable();
    candidates.dedup();
    candidates.into_iter().find_map(|index| matchers[index].recognise(line))
}

impl Patterns {
    pub(super) fn recognise<'a>(&self, line: &'a str) -> Option<Mark<'a>> {
        [(Role::Fault, &self.error), (Role::Pass, &self.ok)].into_iter().find_map(
            |(role, pattern)| {
                let groups = pattern.as_ref()?.captures(line)?;
                Some(Mark::new(&TASK, role, line, |name| Some(groups.name(name)?.as_str())))
            },
        )
    }
}

impl<'a> Mark<'a> {
    fn new(
        family: &'static Family,
        role: Role,
        line: &'a str,
        group: impl Fn(&str) -> Option<&'a str>,
    ) -> Self {
        let group = |name| group(name).map(str::trim).filter(|text| !text.is_empty());
        let number = |name| group(name)?.parse().ok();
        let place = Place {
            file: group("file").map(str::to_owned),
            line: number("line"),
            column: number("column"),
        };
        Mark {
            family,
            role,
            watches: false,
            message: group("message").unwrap_or(line),
            title: group("title"),
            place,
        }
    }

    pub fn relative_to(self, cwd: &Path) -> Self {
        Mark { place: self.place.relative_to(cwd), ..self }
    }
}

struct Index {
    cues: AhoCorasick,
    /// For each cue, its place in `matchers`.
    owners: Vec<usize>,
    matchers: Vec<Matcher>,
}

impl Index {
    fn new() -> Index {
        let matchers: Vec<Matcher> = FAMILIES
            .iter()
            .flat_map(|&family| {
                family.rules.iter().map(move |rule| Matcher {
                    family,
                    rule,
                    regex: OnceLock::new(),
                })
            })
            .collect();
        let (owners, cues): (Vec<usize>, Vec<Vec<u8>>) = matchers
            .iter()
            .enumerate()
            .flat_map(|(index, matcher)| matcher.cues().into_iter().map(move |cue| (index, cue)))
            .unzip();
        Index {
            cues: AhoCorasick::new(cues).expect("the cues are few and short"),
            owners,
            matchers,
        }
    }
}

struct Matcher {
    family: &'static Family,
    rule: &'static Rule,
    regex: OnceLock<Regex>,
}

impl Matcher {
    fn recognise<'a>(&self, line: &'a str) -> Option<Mark<'a>> {
        let compile =
            || RegexBuilder::new(&self.pattern()).unicode(false).build().expect("a rule is valid");
        let regex = self.regex.get_or_init(compile);
        // Most candidates fail, and `is_match` says so without allocating.
        let groups = regex.is_match(line.as_bytes()).then(|| regex.captures(line.as_bytes()))??;
        let mark = Mark::new(self.family, self.rule.role, line, |name| {
            line.get(groups.name(name)?.range())
        });
        Some(Mark { watches: self.rule.watches, ..mark })
    }

    fn pattern(&self) -> String {
        SHORTHANDS.iter().fold(self.rule.pattern.to_owned(), |pattern, (short, long)| {
            pattern.replace(short, long)
        })
    }

    fn cues(&self) -> Vec<Vec<u8>> {
        let mut parser = ParserBuilder::new().unicode(false).utf8(false).build();
        let syntax = parser.parse(&self.pattern()).expect("a rule is valid");
        let cues = required_literals(&syntax).expect("a rule requires some literal text");
        cues.into_iter().map(<[u8]>::to_vec).collect()
    }
}

/// Texts of which every match contains at least one; the longest such that can be found.
fn required_literals(syntax: &Hir) -> Option<Vec<&[u8]>> {
    match syntax.kind() {
        HirKind::Literal(literal) => Some(vec![&literal.0]),
        HirKind::Capture(group) => required_literals(&group.sub),
        HirKind::Repetition(repetition) if repetition.min > 0 => required_literals(&repetition.sub),
        HirKind::Concat(parts) => parts
            .iter()
            .filter_map(required_literals)
            .max_by_key(|texts| texts.iter().map(|text| text.len()).min()),
        HirKind::Alternation(choices) => {
            Some(choices.iter().map(required_literals).collect::<Option<Vec<_>>>()?.concat())
        }
        _ => None,
    }
}
