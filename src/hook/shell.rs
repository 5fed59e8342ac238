//! A rough reading of shell text: enough to tell a command from a mention of one.

use std::mem::take;

/// What only leads up to the program that matters.
const COMMAND_PREFIXES: [&str; 18] = [
    "sudo", "env", "exec", "time", "timeout", "command", "nohup", "setsid", "xargs", "npx", "bunx",
    "if", "then", "else", "while", "do", "{", "!",
];

/// The commands up to a `;`, `&`, `&&`, `||` or newline: a pipeline, with its substitutions.
#[derive(Default)]
pub struct Statement {
    /// Each begins with its program's bare name.
    pub commands: Vec<Vec<String>>,
    pub is_background: bool,
}

/// The statements of `text`, with those that it hands to another shell by `-c`.
pub fn statements(text: &str) -> Vec<Statement> {
    let mut all = split(text);
    let mut inner = Vec::new();
    for statement in &all {
        for mut nested in statement.commands.iter().filter_map(|it| script(it)).flat_map(split) {
            nested.is_background |= statement.is_background;
            inner.push(nested);
        }
    }
    all.extend(inner);
    all
}

fn script(command: &[String]) -> Option<&str> {
    let [shell, flags, text, ..] = command else { return None };
    let is_shell = ["bash", "sh", "zsh"].contains(&&**shell);
    (is_shell && flags.starts_with('-') && flags.ends_with('c')).then_some(text)
}

fn split(text: &str) -> Vec<Statement> {
    let (mut all, mut statement, mut command) = (Vec::new(), Statement::default(), String::new());
    let (mut quote, mut document_end) = (None, None);
    let mut chars = text.chars().chain(['\n']).peekable();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None | Some('"'), '\\') => command.extend([c].into_iter().chain(chars.next())),
            (Some(open), _) => {
                quote = quote.filter(|_| c != open);
                command.push(c);
            }
            (None, '"' | '\'') => {
                quote = Some(c);
                command.push(c);
            }
            (None, '#') if command.chars().next_back().is_none_or(char::is_whitespace) => {
                while chars.next_if(|&it| it != '\n').is_some() {}
            }
            (None, '&') if command.ends_with(['>', '<']) || chars.peek() == Some(&'>') => {
                command.push(c);
            }
            (None, '|' | '&' | ';' | '\n' | '(' | ')' | '`') => {
                document_end = document_end.or_else(|| here_document_end(&command));
                statement.commands.extend(words(&take(&mut command)));
                let is_doubled = matches!(c, '|' | '&') && chars.next_if_eq(&c).is_some();
                if is_doubled || matches!(c, '&' | ';' | '\n') {
                    statement.is_background = c == '&' && !is_doubled;
                    all.push(take(&mut statement));
                }
                if let Some(end) = document_end.take_if(|_| c == '\n') {
                    while chars.peek().is_some()
                        && chars.by_ref().take_while(|&it| it != '\n').collect::<String>().trim()
                            != end
                    {}
                }
            }
            (None, _) => command.push(c),
        }
    }
    all
}

/// The line that ends the here-document which `command` opens.
fn here_document_end(command: &str) -> Option<String> {
    let (_, rest) = command.split_once("<<").filter(|(_, rest)| !rest.starts_with('<'))?;
    shlex::split(command)?.iter().find(|word| word.contains("<<") && !word.contains(' '))?;
    shlex::Shlex::new(rest.trim_start_matches('-')).next()
}

fn words(command: &str) -> Option<Vec<String>> {
    let is_prefix = |word: &String| {
        COMMAND_PREFIXES.contains(&&**word)
            || word.contains('=')
            || word.starts_with(|c: char| c == '-' || c.is_ascii_digit())
    };
    let mut words: Vec<_> = shlex::split(command)?.into_iter().skip_while(is_prefix).collect();
    let program = words.first_mut()?;
    program.drain(..program.rfind('/').map_or(0, |slash| slash + 1));
    Some(words)
}
