use std::sync::Arc;

use proptest::prelude::*;

use super::*;

fn secrets(variables: &[(&str, &str)]) -> Arc<Secrets> {
    let all = variables.iter().flat_map(|(name, value)| Secret::all_in(name, value));
    Arc::new(Secrets::new(all.collect()))
}

fn masked(variables: &[(&str, &str)], text: &str) -> String {
    let mut text = text.to_owned();
    secrets(variables).mask(&mut text);
    text
}

#[test]
fn a_name_counts_by_its_words() {
    let is_secret = |name| !Secret::all_in(name, "twelve-chars").is_empty();
    for name in
        ["KEY", "api_key", "KEY_2", "PGPASSWORD", "npm_config__authToken", "apiKey", "DB_PASS"]
    {
        assert!(is_secret(name), "{name}");
    }
    for name in
        ["MONKEY", "KEYBOARD", "TOKENIZER", "SECRETARY", "BYPASS", "PATH", "TASK_KEY_STORE_URL"]
    {
        assert!(!is_secret(name), "{name}");
    }
    assert!(Secret::all_in("KEY", "élevenchars").is_empty());
}

#[test]
fn only_the_password_of_a_url_is_masked() {
    for (url, expected) in [
        ("postgres://app:made-up-word-1@db:5432/app", "postgres://app:[U]@db:5432/app"),
        ("redis://:made/up#word@123@cache/0?a=b@c", "redis://:[U]@cache/0?a=b@c"),
        ("a://u:made-up-word-1@h,a://u:made-up-word-2@h", "a://u:[U]@h,a://u:[U]@h"),
        ("https://0123456789abcdef01234567@errors.test/7", "https://[U]@errors.test/7"),
        ("ssh://continuous-integration-user@host/a", "ssh://continuous-integration-user@host/a"),
        ("postgres://app:postgres@db/app", "postgres://app:postgres@db/app"),
        ("http://localhost:4873/packages/@a/b", "http://localhost:4873/packages/@a/b"),
    ] {
        assert_eq!(masked(&[("U", url)], url), expected);
    }
}

#[test]
fn a_secret_is_known_in_the_forms_that_programs_print() {
    let variables = [
        ("URL", "mysql://app:made%2Fup%2Fword@db"),
        ("TOKEN", "made+up\"token="),
        ("KEY", "first-line-of-it\nsecond-line-of-it\n"),
    ];
    for (text, expected) in [
        ("password: made/up/word", "password: [URL]"),
        (r#"{"token":"made+up\"token="}"#, r#"{"token":"[TOKEN]"}"#),
        ("GET /?t=made%2Bup%22token%3D", "GET /?t=[TOKEN]"),
        ("first-line-of-it\nsecond-line-of-it", "[KEY]"),
        ("first-line-of-it\r\nsecond-line-of-it", "[KEY]\r\n[KEY]"),
        ("cut in made+up…, and in m…", "cut in [TOKEN]…, and in m…"),
    ] {
        assert_eq!(masked(&variables, text), expected);
    }
}

#[test]
fn the_rest_of_a_secret_is_masked_after_its_beginning_was_released() {
    let (mut masker, mut log) = (Masker::new(secrets(&[("KEY", "made-up-word-1")])), Vec::new());
    masker.push(b"> ma", |it| log.extend(it.to_vec()));
    assert!(log == b"> " && masker.hold_time().is_some());
    masker.release(|it| log.extend(it.to_vec()));
    assert!(log == b"> ma" && masker.hold_time().is_none());
    masker.push(b"de-up-word-1\n", |it| log.extend(it.to_vec()));
    assert_eq!(log, b"> ma[KEY]\n");
}

#[test]
fn a_full_buffer_is_not_taken_for_a_prompt() {
    let mut masker = Masker::new(secrets(&[("KEY", "made-up-word-1")]));
    masker.push(format!("{:>4096}", "made-up-word").as_bytes(), |it| assert_eq!(it.len(), 4084));
    assert_eq!(masker.hold_time(), None);
}

#[test]
fn a_secret_is_found_at_every_place_in_a_long_text() {
    for value in ["twelve-chars", "a-made-up-value-that-is-longer-than-any-stride-of-the-search"] {
        for before in 0..600 {
            let around = |it| format!("{}{it}{}", ".".repeat(before), ".".repeat(600 - before));
            assert_eq!(masked(&[("KEY", value)], &around(value)), around("[KEY]"));
        }
    }
}

proptest! {
    /// With two letters, secrets overlap and begin with each other all the time.
    #[test]
    fn a_stream_is_masked_as_a_plain_search_would_however_it_is_split(
        values in prop::collection::vec("a{9,12}[ab]{3,5}", 1..4),
        text in "(a{0,14}[ab]{0,4}){0,20}",
        chunk_size in 1..40_usize,
    ) {
        let secrets = secrets(&Vec::from_iter(values.iter().map(|it| ("KEY", &**it))));
        let longest_first = Vec::from_iter(secrets.all.iter().map(|it| &*it.value)).join("|");
        let expected = regex::Regex::new(&longest_first).unwrap().replace_all(&text, "[KEY]");
        let (mut masker, mut log) = (Masker::new(secrets), Vec::new());
        for chunk in text.as_bytes().chunks(chunk_size) {
            masker.push(chunk, |it| log.extend(it.to_vec()));
        }
        masker.release(|it| log.extend(it.to_vec()));
        prop_assert_eq!(String::from_utf8(log).unwrap(), expected);
    }
}
