//! Finds the built-in rule that a line matches.
//!
//! Compiling every rule would cost more than most checks do. So one search for the literal text that
//! the rules require picks the candidates, and a rule is compiled when a line first has all of its text.

use std::sync::{LazyLock, OnceLock};

use aho_corasick::AhoCorasick;
use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::{
    ParserBuilder,
    hir::{Hir, HirKind},
};

use super::{
    families::FAMILIES,
    mark::Mark,
    rule::{Family, Rule},
};

/// Matches a line against the built-in rules.
pub(super) fn recognise(line: &str) -> Option<Mark<'_>> {
    static INDEX: LazyLock<Index> = LazyLock::new(Index::new);
    INDEX.recognise(line)
}

struct Index {
    /// The texts of each matcher's rarest need.
    cues: AhoCorasick,
    /// For each cue, its place in `matchers`.
    owners: Vec<usize>,
    matchers: Vec<Matcher>,
}

impl Index {
    fn new() -> Index {
        let matchers: Vec<Matcher> = FAMILIES
            .iter()
            .flat_map(|family| family.rules.iter().map(|rule| Matcher::new(family, rule)))
            .collect();
        let (mut owners, mut cues) = (Vec::new(), Vec::new());
        for (index, matcher) in matchers.iter().enumerate() {
            cues.extend(rarest(&matcher.needs).expect("a rule requires some literal text"));
            owners.resize(cues.len(), index);
        }
        let cues = AhoCorasick::new(cues).expect("the cues are few and short");
        Index { cues, owners, matchers }
    }

    fn recognise<'a>(&self, line: &'a str) -> Option<Mark<'a>> {
        let mut candidates: Vec<usize> =
            self.cues.find_overlapping_iter(line).map(|cue| self.owners[cue.pattern()]).collect();
        candidates.sort_unstable();
        candidates.dedup();
        candidates.into_iter().find_map(|index| self.matchers[index].recognise(line))
    }
}

struct Matcher {
    family: &'static Family,
    rule: &'static Rule,
    needs: Vec<Need>,
    regex: OnceLock<Regex>,
}

impl Matcher {
    fn new(family: &'static Family, rule: &'static Rule) -> Matcher {
        let mut parser = ParserBuilder::new().unicode(false).utf8(false).build();
        let syntax = parser.parse(&rule.expanded()).expect("a rule is valid");
        Matcher { family, rule, needs: needs(&syntax), regex: OnceLock::new() }
    }

    fn recognise<'a>(&self, line: &'a str) -> Option<Mark<'a>> {
        let is_met = |need: &Need| need.iter().any(|text| line.contains(text));
        if self.regex.get().is_none() && !self.needs.iter().all(is_met) {
            return None;
        }
        let regex = self.regex();
        // Most candidates fail, and `is_match` says so without allocating.
        let groups = regex.is_match(line.as_bytes()).then(|| regex.captures(line.as_bytes()))??;
        let group = |name: &str| line.get(groups.name(name)?.range());
        let mark = Mark::new(self.family, self.rule.role, line, group);
        Some(Mark { watches: self.rule.watches, ..mark })
    }

    fn regex(&self) -> &Regex {
        self.regex.get_or_init(|| {
            let mut builder = RegexBuilder::new(&self.rule.expanded());
            builder.unicode(false).build().expect("a rule is valid")
        })
    }
}

/// Texts of which every match contains at least one.
type Need = Vec<String>;

fn needs(syntax: &Hir) -> Vec<Need> {
    match syntax.kind() {
        HirKind::Literal(literal) => {
            str::from_utf8(&literal.0).map(|text| vec![text.to_owned()]).into_iter().collect()
        }
        HirKind::Capture(group) => needs(&group.sub),
        HirKind::Repetition(repetition) if repetition.min > 0 => needs(&repetition.sub),
        HirKind::Concat(parts) => parts.iter().flat_map(needs).collect(),
        HirKind::Alternation(choices) => {
            let each: Option<Vec<Need>> =
                choices.iter().map(|choice| rarest(&needs(choice)).cloned()).collect();
            each.map(|needs| needs.concat()).into_iter().collect()
        }
        _ => Vec::new(),
    }
}

/// Judged by length, leaving out spaces, of which logs are full.
fn rarest(needs: &[Need]) -> Option<&Need> {
    needs.iter().max_by_key(|need| need.iter().map(|text| text.trim().len()).min())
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
