//! A name for a job that was given none.

use crate::{
    error::{Error, Result},
    os,
    task::Name,
};

/// Offers `take` names such as `cargo-test`, then `cargo-test-2`, later `cargo-test-8f3a`.
pub fn generate_name<T>(command: &str, take: impl Fn(&Name) -> Result<Option<T>>) -> Result<T> {
    let stem = stem(command);
    for attempt in 1..100 {
        let name = match attempt {
            1 => stem.clone(),
            2..10 => format!("{stem}-{attempt}"),
            _ => format!("{stem}-{:04x}", os::random() as u16),
        };
        if let Some(taken) = take(&name.parse()?)? {
            return Ok(taken);
        }
    }
    Err(Error::limit("too many jobs have this command; give a name"))
}

/// The program and its first plain argument.
fn stem(command: &str) -> String {
    const FILLERS: [&str; 8] = ["run", "exec", "sudo", "env", "time", "npx", "uv", "-m"];
    let step = command
        .split(['&', ';', '\n'])
        .find(|it| !it.trim().is_empty() && !it.trim().starts_with("cd "));
    let words = step
        .unwrap_or_default()
        .split_whitespace()
        .filter(|it| !it.contains('=') && !FILLERS.contains(it));
    let words = words.map(|word| word.rsplit('/').next().unwrap_or(word));
    let words = words.map(|word| word.split('.').next().unwrap_or(word));
    let is_plain = |word: &&str| {
        word.len() <= 16
            && word.starts_with(|c: char| c.is_ascii_alphabetic())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c))
    };
    let words: Vec<_> = words.take(2).filter(is_plain).collect();
    if words.is_empty() { "job".into() } else { words.join("-") }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_come_from_the_telling_words() {
        for (command, name) in [
            ("cargo test --all", "cargo-test"),
            ("cd web && CI=1 npm run build", "npm-build"),
            ("./scripts/deploy.sh --now", "deploy"),
            ("python3 -m pytest tests", "python3-pytest"),
            ("python3 -c 'print(1)'", "python3"),
            ("$(true)", "job"),
        ] {
            assert_eq!(super::stem(command), name);
        }
    }
}
