//! Which parts of a variable are secret, and the forms in which programs print them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{SHORTEST_SECRET, Secret};

/// What programs escape when they put a value in a URL.
const ESCAPED_IN_URL: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

impl Secret {
    pub fn all_in(name: &str, value: &str) -> Vec<Self> {
        let mut values = Vec::from_iter(has_secret_name(name).then(|| value.trim().to_owned()));
        for password in
            url_passwords(value).chain(url_keys(value)).chain(password_parameters(value))
        {
            values.push(password.into());
            values.push(percent_decode_str(password).decode_utf8_lossy().into());
        }
        let is_long = |value: &String| value.chars().count() >= SHORTEST_SECRET;
        let forms = values.into_iter().filter(is_long).flat_map(printed_forms).filter(is_long);
        forms.map(|value| Self { name: name.into(), value }).collect()
    }
}

/// `PGPASSWORD` and `authToken` count, and `MONKEY` and `TOKENIZER` do not.
fn has_secret_name(name: &str) -> bool {
    let is_task_url = name.starts_with("TASK_") && name.ends_with("_URL");
    let is_secret = |word: &str| {
        let upper = word.to_ascii_uppercase();
        ["KEY", "KEYS", "APIKEY", "SECRETKEY", "ACCESSKEY", "PASS"].contains(&&*upper)
            || word.ends_with("Key")
            || ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE"]
                .iter()
                .any(|end| upper.ends_with(end))
    };
    !is_task_url && name.split(|c: char| !c.is_ascii_alphabetic()).any(is_secret)
}

/// People leave `/`, `#` and `@` in a password unescaped, so it is read more loosely than a URL's.
fn url_passwords(value: &str) -> impl Iterator<Item = &str> {
    value.split("://").skip(1).filter_map(|rest| {
        let (user, rest) = rest.split_whitespace().next()?.split_once(':')?;
        let first_at = rest.find('@')?;
        let end = rest[first_at..].find(['/', '?']).map_or(rest.len(), |at| first_at + at);
        let (password, _host) = rest[..end].rsplit_once('@')?;
        let is_port_and_path =
            password.split_once(['/', '?']).is_some_and(|(port, _)| port.parse::<u16>().is_ok());
        (!user.contains(['/', '[']) && !is_port_and_path).then_some(password)
    })
}

/// A URL's user that has no password is often a key itself, as in a Sentry DSN or a Git remote
/// with a token. Its length and its digits tell it from a person's name.
fn url_keys(value: &str) -> impl Iterator<Item = &str> {
    const SHORTEST_KEY: usize = 20;
    let users = value.split("://").skip(1).filter_map(|rest| Some(rest.split_once('@')?.0));
    users.filter(|user| {
        user.len() >= SHORTEST_KEY
            && user.contains(|c: char| c.is_ascii_digit())
            && user.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    })
}

/// JDBC and libpq take `?password=…` in a URL, and .NET takes `;Password=…` in a connection string.
fn password_parameters(value: &str) -> impl Iterator<Item = &str> {
    let parameters = value.split(['?', '&', ';']).filter_map(|it| it.split_once('='));
    parameters.filter(|(name, _)| name.trim().eq_ignore_ascii_case("password")).map(|it| it.1)
}

/// A terminal or a logger changes what stands between the lines of a private key, so each line
/// counts by itself too.
fn printed_forms(value: String) -> Vec<String> {
    let json = serde_json::Value::from(&*value).to_string();
    let mut forms = vec![
        json[1..json.len() - 1].to_owned(),
        utf8_percent_encode(&value, ESCAPED_IN_URL).to_string(),
    ];
    forms.extend(value.lines().map(|line| line.trim().to_owned()));
    forms.push(value);
    forms
}
