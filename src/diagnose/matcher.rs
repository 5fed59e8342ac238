//! Finds the built-in rule that a line matches.
//!
//! Compiling every rule would take longer than most checks do. So one search for the literal texts
//! that the rules require picks the candidates, and a rule is compiled only when a line has all of
//! its required texts.

use std::sync::{LazyLock, OnceLock};

use aho_corasick::AhoCorasick;
use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::{
    ParserBuilder,
    hir::{Hir, HirKind},
};

use super::{
    families::FAMILIES,
    line_match::LineMatch,
    rule::{Family, Rule},
};

/// Matches a line against the built-in rules.
pub(super) fn recognise(line: &str) -> Option<LineMatch<'_>> {
    static INDEX: LazyLock<Index> = LazyLock::new(Index::new);
    INDEX.recognise(line)
}

struct Index {
    /// Searches for the texts of each matcher's rarest requirement.
    literals: AhoCorasick,
    /// For each of those texts, the position of its matcher in `matchers`.
    owners: Vec<usize>,
    matchers: Vec<Matcher>,
}

impl Index {
    fn new() -> Index {
        let matchers: Vec<Matcher> = FAMILIES
            .iter()
            .flat_map(|family| family.rules.iter().map(|rule| Matcher::new(family, rule)))
            .collect();
        let (mut owners, mut literals) = (Vec::new(), Vec::new());
        for (index, matcher) in matchers.iter().enumerate() {
            literals
                .extend(rarest(&matcher.requirements).expect("a rule requires some literal text"));
            owners.resize(literals.len(), index);
        }
        let literals = AhoCorasick::new(literals).expect("the literals are few and short");
        Index { literals, owners, matchers }
    }

    fn recognise<'a>(&self, line: &'a str) -> Option<LineMatch<'a>> {
        let mut candidates: Vec<usize> = self
            .literals
            .find_overlapping_iter(line)
            .map(|literal| self.owners[literal.pattern()])
            .collect();
        candidates.sort_unstable();
        candidates.dedup();
        candidates.into_iter().find_map(|index| self.matchers[index].recognise(line))
    }
}

struct Matcher {
    family: &'static Family,
    rule: &'static Rule,
    requirements: Vec<Requirement>,
    regex: OnceLock<Regex>,
}

impl Matcher {
    fn new(family: &'static Family, rule: &'static Rule) -> Matcher {
        let mut parser = ParserBuilder::new().unicode(false).utf8(false).build();
        let syntax = parser.parse(&rule.expanded()).expect("a rule is valid");
        Matcher { family, rule, requirements: requirements(&syntax), regex: OnceLock::new() }
    }

    fn recognise<'a>(&self, line: &'a str) -> Option<LineMatch<'a>> {
        let is_met = |requirement: &Requirement| requirement.iter().any(|text| line.contains(text));
        if self.regex.get().is_none() && !self.requirements.iter().all(is_met) {
            return None;
        }
        let regex = self.regex();
        // Most candidates fail, and `is_match` says so without allocating.
        let groups = regex.is_match(line.as_bytes()).then(|| regex.captures(line.as_bytes()))??;
        let group = |name: &str| line.get(groups.name(name)?.range());
        let matched = LineMatch::new(self.family, self.rule.role, line, group);
        Some(LineMatch { watches: self.rule.watches, ..matched })
    }

    fn regex(&self) -> &Regex {
        self.regex.get_or_init(|| {
            let mut builder = RegexBuilder::new(&self.rule.expanded());
            builder.unicode(false).build().expect("a rule is valid")
        })
    }
}

/// Literal texts, at least one of which is in every line that the rule matches.
type Requirement = Vec<String>;

fn requirements(syntax: &Hir) -> Vec<Requirement> {
    match syntax.kind() {
        HirKind::Literal(literal) => {
            str::from_utf8(&literal.0).map(|text| vec![text.to_owned()]).into_iter().collect()
        }
        HirKind::Capture(group) => requirements(&group.sub),
        HirKind::Repetition(repetition) if repetition.min > 0 => requirements(&repetition.sub),
        HirKind::Concat(parts) => parts.iter().flat_map(requirements).collect(),
        HirKind::Alternation(choices) => {
            let each: Option<Vec<Requirement>> =
                choices.iter().map(|choice| rarest(&requirements(choice)).cloned()).collect();
            each.map(|requirements| requirements.concat()).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

/// The longest text is taken to be the rarest. Outer spaces do not count, as logs are full of them.
fn rarest(requirements: &[Requirement]) -> Option<&Requirement> {
    requirements
        .iter()
        .max_by_key(|requirement| requirement.iter().map(|text| text.trim().len()).min())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_compiles_and_ignores_a_blank_line() {
        for matcher in Index::new().matchers {
            assert!(!matcher.regex().is_match(b""), "{}", matcher.rule.pattern);
        }
    }

    #[test]
    fn a_log_compiles_only_a_few_rules() {
        let index = Index::new();
        for line in include_str!("../../tests/captures/gunicorn/broken.log").lines() {
            index.recognise(line);
        }
        let compiled = index.matchers.iter().filter(|matcher| matcher.regex.get().is_some());
        let compiled: Vec<_> = compiled.map(|matcher| matcher.rule.pattern).collect();
        assert!(
            compiled.len() <= 25,
            "{} of {}: {compiled:#?}",
            compiled.len(),
            index.matchers.len()
        );
    }
}
