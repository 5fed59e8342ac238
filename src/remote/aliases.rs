//! The concrete `Host` aliases of the user's ssh configuration. What they mean is ssh's business.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use globset::Glob;

/// As in ssh, which also ends a file that includes itself this way.
const MAX_INCLUDE_DEPTH: usize = 16;

pub fn aliases(home: &Path) -> BTreeSet<String> {
    let (mut found, mut seen) = (BTreeSet::new(), BTreeSet::new());
    let mut files = vec![(home.join(".ssh/config"), 0)];
    while let Some((path, depth)) = files.pop() {
        if depth > MAX_INCLUDE_DEPTH || !path.is_file() || !seen.insert(path.clone()) {
            continue;
        }
        let bytes = fs::read(&path).unwrap_or_default();
        for (keyword, words) in String::from_utf8_lossy(&bytes).lines().filter_map(directive) {
            match keyword.as_str() {
                "host" => found.extend(words.into_iter().filter(|word| is_concrete(word))),
                "include" => {
                    let paths = words.iter().flat_map(|pattern| expand(home, pattern));
                    files.extend(paths.map(|path| (path, depth + 1)));
                }
                _ => {}
            }
        }
    }
    found
}

fn directive(line: &str) -> Option<(String, Vec<String>)> {
    let (keyword, rest) =
        line.trim_start_matches('\u{feff}').trim().split_once([' ', '\t', '='])?;
    Some((keyword.to_lowercase(), shlex::split(rest.trim_start_matches([' ', '\t', '=']))?))
}

fn is_concrete(word: &str) -> bool {
    !word.is_empty() && !word.contains(['*', '?']) && !word.starts_with(['!', '-'])
}

/// The files that an `Include` names.
fn expand(home: &Path, pattern: &str) -> Vec<PathBuf> {
    let (base, pattern) = match pattern.strip_prefix("~/") {
        Some(rest) => (home.to_owned(), rest),
        None => (home.join(".ssh"), pattern),
    };
    Path::new(pattern).iter().fold(vec![base], |dirs, part| {
        let text = part.to_string_lossy();
        let Some(glob) = Glob::new(&text).ok().filter(|_| text.contains(['*', '?', '['])) else {
            return dirs.iter().map(|dir| dir.join(part)).collect();
        };
        let matcher = glob.compile_matcher();
        let entries = dirs.iter().flat_map(fs::read_dir).flatten().flatten();
        entries.filter(|entry| matcher.is_match(entry.file_name())).map(|it| it.path()).collect()
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn only_concrete_aliases_count_in_the_file_and_all_that_it_includes() {
        let home = tempfile::tempdir().unwrap();
        let ssh = home.path().join(".ssh");
        fs::create_dir_all(ssh.join("d")).unwrap();
        let config = "\u{feff}Host one two # not this\r\n  HostName real\r\nhost=*.example !no -o\n\
                      HOST = \"three\"\n# Host four\nInclude d/*.conf ~/.ssh/config missing\n";
        fs::write(ssh.join("config"), config).unwrap();
        fs::write(ssh.join("d/a.conf"), "Host\tfive gpu?\nInclude config").unwrap();
        fs::write(ssh.join("d/a.bak"), "Host six").unwrap();
        assert_eq!(Vec::from_iter(super::aliases(home.path())), ["five", "one", "three", "two"]);
    }

    #[test]
    fn fuzz_ssh_config() {
        crate::fuzz::fuzz_text(&["\u{feff}Host a \"b c\" # d", "INCLUDE = ~/x/*"], |line| {
            let Some((keyword, words)) = super::directive(line) else { return };
            assert!(!keyword.contains([' ', '=']) && words.concat().len() < line.len());
        });
    }
}
