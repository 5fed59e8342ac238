//! The keys that a table may have. One list both reads the table and describes it as a JSON
//! Schema, so the two cannot disagree.

use serde_json::{Map, Value, json};

use super::document::{Node, ParseError, Parsed};
use crate::error::{excerpt, nearest};

/// Other tools' names for our keys. The nearest spelling would suggest the wrong key for these.
const FOREIGN_NAMES: [(&str, &str); 6] = [
    ("cmd", "command"),
    ("run", "command"),
    ("script", "command"),
    ("dir", "cwd"),
    ("needs", "depends_on"),
    ("requires", "depends_on"),
];

/// The keys of a table that fills in a `T`.
pub struct Keys<T>(Vec<Key<T>>);

/// A type that a key's value can have.
pub trait Setting: Sized {
    fn read(node: Node) -> Parsed<Self>;

    /// The schema of the usual spellings. `read` also accepts mistakes that have only one meaning.
    fn schema() -> Value;
}

struct Key<T> {
    name: &'static str,
    about: &'static str,
    schema: fn() -> Value,
    set: Setter<T>,
}

type Setter<T> = Box<dyn Fn(&mut T, Node) -> Parsed<()> + Send + Sync>;

impl<T: 'static> Keys<T> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn key<V: Setting + 'static>(
        mut self,
        name: &'static str,
        about: &'static str,
        set: fn(&mut T, V),
    ) -> Self {
        let set = Box::new(move |target: &mut T, node: Node| V::read(node).map(|v| set(target, v)));
        self.0.push(Key { name, about, schema: V::schema, set });
        self
    }

    /// `target`, with every entry of `table` applied.
    pub fn read(&self, table: Node, mut target: T) -> Parsed<T> {
        let mut seen = Vec::new();
        for entry in table.entries()? {
            let key = self.0.iter().find(|key| is_spelling_of(entry.key, key.name));
            let key = key.ok_or_else(|| self.unknown(table, entry))?;
            if seen.contains(&key.name) {
                let message = format!("{} is given twice, in two spellings; keep one", key.name);
                return Err(entry.key_error(message));
            }
            seen.push(key.name);
            (key.set)(&mut target, entry)?;
        }
        Ok(target)
    }

    pub fn schema(&self) -> Value {
        let describe = |key: &Key<T>| {
            let mut schema = (key.schema)();
            schema["description"] = key.about.into();
            (key.name.to_owned(), schema)
        };
        let properties: Map<_, _> = self.0.iter().map(describe).collect();
        json!({ "type": "object", "properties": properties, "additionalProperties": false })
    }

    fn unknown(&self, table: Node, entry: Node) -> ParseError {
        let names = || self.0.iter().map(|key| key.name);
        let meant = FOREIGN_NAMES
            .iter()
            .find(|(word, key)| is_spelling_of(entry.key, word) && names().any(|it| it == *key));
        let nearest =
            meant.map(|(_, key)| *key).or_else(|| nearest(entry.key, names())).unwrap_or_default();
        let (key, table) = (excerpt(entry.key, 40), excerpt(table.key, 100));
        let mut message =
            format!("unknown key {key:?} in {table}; the nearest valid key is {nearest:?}");
        if find(entry, "command").is_some() {
            message.push_str(", and a task is declared as [tasks.NAME] or [tasks.\"dotted.name\"]");
        }
        entry.key_error(message)
    }
}

/// The entry of `table` whose key is some spelling of `name`.
pub fn find<'a>(table: Node<'a>, name: &str) -> Option<Node<'a>> {
    table.entries().ok()?.into_iter().find(|entry| is_spelling_of(entry.key, name))
}

/// Whether `written` is `name`, allowing for capitals and for `-` in place of `_`.
pub fn is_spelling_of(written: &str, name: &str) -> bool {
    let plain = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    written.len() == name.len() && written.bytes().map(plain).eq(name.bytes())
}
