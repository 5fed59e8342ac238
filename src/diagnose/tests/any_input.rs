//! Whatever the lines, there is no panic and the diagnosis is bounded.

use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use super::{Build, Diagnosis, captures::CASES, judge};

/// Random text would never match a rule, so these are real lines, spliced and repeated.
fn line() -> impl Strategy<Value = String> {
    let real = select(CASES.iter().flat_map(|case| case.text.lines()).collect::<Vec<_>>());
    let spliced = (real.clone(), 0..80usize, ".{0,8}", prop_oneof![Just(1usize), Just(400)])
        .prop_map(|(line, at, insert, times)| {
            let (head, tail) = line.split_at(line.floor_char_boundary(at));
            format!("{head}{}{tail}", insert.repeat(times))
        });
    let prefixed = (0..3, real.clone()).prop_map(|(tag, line)| format!("[{tag}] {line}"));
    prop_oneof![6 => real.prop_map(str::to_owned), 2 => spliced, 2 => prefixed, 1 => ".*"]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_lines_give_a_bounded_diagnosis(lines in prop::collection::vec(line(), 0..120)) {
        assert_bounded(&judge(&lines.join("\n")));
    }
}

#[test]
fn a_flood_of_problems_keeps_the_first() {
    let text: String =
        (1..2000).map(|n| format!("[job{}] m.c:{n}:1: error: wrong\n", n / 10)).collect();
    let diagnosis = judge(&text);
    assert_bounded(&diagnosis);
    assert!(super::render(&diagnosis).starts_with("broken\n    m.c:1:1: wrong\n"));
}

#[test]
fn a_path_longer_than_any_real_one_is_no_place() {
    assert_bounded(&judge(&format!("{}.c:1:1: error: wrong", "a".repeat(1500))));
}

fn assert_bounded(diagnosis: &Diagnosis) {
    match &diagnosis.build {
        Build::Broken { problems } => {
            assert!((1..=100).contains(&problems.len()));
            for problem in problems {
                assert!((1..=300).contains(&problem.message.len()), "{problem:?}");
                assert!(problem.file.as_ref().is_none_or(|file| file.len() <= 512), "{problem:?}");
            }
        }
        Build::Good { evidence } => assert!((1..=80).contains(&evidence.len())),
        Build::Silent | Build::UnderWay => {}
    }
}

#[test]
fn fuzz_diagnosis() {
    let seeds: Vec<_> =
        CASES.iter().map(|it| &it.text[..it.text.floor_char_boundary(2000)]).collect();
    crate::fuzz::fuzz_text(&seeds, |text| assert_bounded(&judge(text)));
}
