use std::{collections::BTreeMap, path::Path};

use proptest::prelude::*;

use super::{assert_refused, folder_with, seeded};
use crate::{
    config::{TaskFile, apply_env, expand, read_env_file, template},
    error::Result,
    task::EnvValue,
};

type Layer = Vec<(String, EnvValue)>;

fn read(text: &str) -> Result<Layer> {
    read_env_file(&folder_with(&[(".env", text)]).path().join(".env"))
}

/// What a task that inherits `HOME` and `A` sees as `A`.
fn value_of_a(layers: &[Layer]) -> String {
    let mut env = BTreeMap::from([("HOME".into(), "/h".into()), ("A".into(), "old".into())]);
    apply_env(&mut env, layers);
    env.into_values().next().unwrap().into_string().unwrap()
}

#[test]
fn env_files_read_as_people_write_them() {
    for (text, value) in [
        ("A=b", "b"),
        ("\u{feff}# note\r\n\r\n  export\tA = b c  \r\nexport B\r\n", "b c"),
        ("A=", ""),
        ("A= # note", ""),
        ("A=#fff", "#fff"),
        ("A=a#b # note", "a#b"),
        ("A=a=b==", "a=b=="),
        ("A=pa$word$", "pa$word$"),
        ("A=it's", "it's"),
        (r"A=C:\new", r"C:\new"),
        ("A=\u{a0}'é' ", "é"),
        (r"A='${HOME} # \n' # note", r"${HOME} # \n"),
        (r#"A="\"a\"\n\\ \d # \$b \${HOME}""#, "\"a\"\n\\ \\d # $b ${HOME}"),
        ("A=\"one\r\n# two\r\nB=3\"\r\nC=4", "one\n# two\nB=3"),
        ("A=${B}/x\nB=\"${HOME}\"", "/h/x"),
        ("A=${A}:1\nA=${A}:2", "old:1:2"),
        ("A='${HOME}'\nA=${A}!", "${HOME}!"),
        ("A=${B}a\nB=${A}b", "a"),
        ("ONLY_A_NAME\nB # note\nA", "old"),
        ("[section]\n; it's\n// A=b", "old"),
        ("A: http://b?c=d", "http://b?c=d"),
        (r"A='it\'s' # isn't it", "it's"),
        ("A='C:\\temp\\'\nB='c'", r"C:\temp\"),
        ("A=`a # 'b'\n\"$HOME\"` # note", "a # 'b'\n\"/h\""),
        ("A=`date`-x\nB=`", "`date`-x"),
        ("A=/x:$A\nA=$A:$HOME/y", "/x:old:/h/y"),
        ("A=$HOME\nA=${A}x", "/hx"),
        ("A=a$\nA=${A}HOME", "a$HOME"),
        ("A=\nA=$A\nA=${A:-d}${A-e}${A:+f}${A+g}", "dg"),
        ("A='$HOME'", "$HOME"),
        (r"A=\$HOME \${HOME}", "$HOME ${HOME}"),
        (r#"A="\$HOME $HOME""#, "$HOME /h"),
    ] {
        assert_eq!(value_of_a(&[read(text).unwrap()]), value, "{text}");
    }
}

#[test]
fn a_bad_env_file_is_refused_without_quoting_it() {
    let doubling = format!("A=secret\n{}", "A=${A}${A}\n".repeat(40));
    for (text, place, cause) in [
        ("A=1\n  a secret", ".env:2:3", "not NAME=value"),
        ("A secret=1", ".env:1:1", "not NAME=value"),
        ("A=1\nB=\"secret\nC=2", ".env:2:1", "never closed"),
        ("A='secret'x", ".env:1:1", "follows the closing quote"),
        ("A=secret\0", ".env:1:1", "NUL"),
        (&doubling, ".env:14:1", "over 128 KiB"),
    ] {
        assert!(!read(text).unwrap_err().message.contains("secret"));
        assert_refused(read(text), place, cause);
    }
    assert_refused(read_env_file(Path::new("/no/such/.env")), ".env", "no such file");
}

#[test]
fn each_layer_builds_on_the_ones_below() {
    let text = "[env]\nA = '${A}:shared'\nB = 'b'\n[tasks.t]\ncommand = 'x'\nenv.A = '${A}:${B}'";
    let own = TaskFile::parse(text, Path::new("/t")).unwrap().tasks["t"].env.clone();
    let layers = [read("A=${A}:file\nB=hidden").unwrap(), own.into_iter().collect()];
    assert_eq!(value_of_a(&layers), "old:file:shared:b");
}

#[test]
fn long_and_explosive_chains_of_references_end() {
    let chain = |copies: usize, links: usize| {
        let link = |n| format!("V{n}={}\n", format!("${{V{}}}", n + 1).repeat(copies));
        let text = format!("A=${{V0}}\n{}V{links}=x", String::from_iter((0..links).map(link)));
        value_of_a(&[read(&text).unwrap()])
    };
    assert_eq!(chain(1, 20_000), "x");
    assert!(chain(10, 100).len() < 4 << 20);
}

#[test]
fn references_expand_as_in_a_shell_but_an_unset_bare_name_stays() {
    let lookup =
        |name: &str| [("A", "a"), ("EMPTY", "")].iter().find(|v| v.0 == name).map(|v| v.1.into());
    for (template, expanded) in [
        ("é${A}${A}${NONE}", "éaa"),
        ("${A:-d} ${NONE:-d} ${EMPTY:-d} ${NONE:-}", "a d d "),
        ("${NONE:-${NONE:-${A}}}", "a"),
        ("${NONE:-{\"a\":1}}", "{\"a\":1}"),
        ("${:-$}{A} ${:-$}A", "${A} $A"),
        ("${A-d} ${NONE-d} ${EMPTY-d}.${A:?e}", "a d .a"),
        ("${A:+y} ${EMPTY:+y} ${EMPTY+y} ${NONE+y}.", "y  y ."),
        ("$A/$A.é$EMPTY ${A:+$A:}", "a/a.é a:"),
    ] {
        assert_eq!(expand(template, lookup), expanded);
    }
    for plain in ["$Ab", "$2b$10$", "$$", "$(a)", "${}", "${1}", "${A", "${NONE:?e}", "${A:-d"] {
        assert_eq!(expand(plain, lookup), plain);
    }
}

const TEMPLATE: &str = r"(\$\{|\$\{A\}|\$\{[AB]:-|[${}AB]|\PC){0,8}";

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_env_file_is_applied_or_refused_at_a_line(
        text in r#"(A=|export |\$\{A(:-)?|[ #}'"\\\r\n]|\PC){0,16}"#,
    ) {
        match read(&format!("A={text}")) {
            Ok(layer) => prop_assert!(!value_of_a(&[layer]).contains('\0')),
            Err(error) => prop_assert!(error.message.contains(".env:")),
        }
    }

    #[test]
    fn a_literal_stays_literal_in_the_definition_that_extends_it(below in TEMPLATE) {
        let above = template::classify("${A}{B}${B:-${A}}".to_owned());
        let spliced = template::splice(above, "A", &EnvValue::Literal(below.clone()));
        prop_assert_eq!(value_of_a(&[vec![("A".into(), spliced)]]), format!("{below}{{B}}{below}"));
    }

    #[test]
    fn a_template_refers_to_all_that_it_looks_up(text in TEMPLATE) {
        expand(&text, |name| {
            assert!(template::references(&text).contains(&name));
            None
        });
    }
}
