//! Which keys of a definition a version of taskward knows.
//!
//! A keeper outlives upgrades, and ignores a key that was added after its version. So it writes
//! the keys that it knows into its record, and callers compare a definition with those.

use std::sync::LazyLock;

use serde::{Deserialize, Deserializer, Serialize, de};

use super::Spec;

/// The keys of version 0.1, whose keepers record none.
const FIRST_KEYS: &str = "command description kind cwd env env_file port ready_http ready_log \
    ready_command ready_timeout health_http health_command health_interval depends_on restart \
    max_restarts watch stop_signal stop_timeout stop_command timeout idle_timeout pty interactive \
    sudo autostart log_limit on_exit error_pattern ok_pattern host";

static CURRENT_KEYS: LazyLock<String> = LazyLock::new(|| {
    let mut fields: &[&str] = &[];
    let _ = Spec::deserialize(FieldNames(&mut fields));
    fields.join(" ")
});

/// The keys are kept as one string, which is far cheaper to read than a list.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpecKeys(String);

impl SpecKeys {
    pub fn of_first_version() -> Self {
        Self(FIRST_KEYS.into())
    }

    pub fn of_this_version() -> Self {
        Self(CURRENT_KEYS.clone())
    }

    /// Whether this version has a key that is not among these.
    pub fn are_older(&self) -> bool {
        CURRENT_KEYS.split(' ').any(|key| !self.0.split(' ').any(|known| known == key))
    }

    /// The keys that `spec` sets and that are not among these.
    pub fn missing_for(&self, spec: &Spec) -> Vec<String> {
        if self.0 == *CURRENT_KEYS {
            return Vec::new();
        }
        let json = serde_json::to_value(spec).unwrap_or_default();
        let used = json.as_object().into_iter().flat_map(|fields| fields.keys());
        used.filter(|key| !self.0.split(' ').any(|known| known == *key)).cloned().collect()
    }
}

/// Reads nothing, and only notes the field names that a derived `Deserialize` asks for.
struct FieldNames<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for FieldNames<'_> {
    type Error = de::value::Error;

    fn deserialize_struct<V: de::Visitor<'de>>(
        self,
        _name: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_any<V: de::Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("there is nothing to read"))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_of_the_first_version_is_still_known() {
        let known = SpecKeys::of_this_version().0;
        for key in FIRST_KEYS.split(' ') {
            assert!(known.split(' ').any(|it| it == key), "{key}");
        }
    }

    #[test]
    fn a_key_that_was_added_is_absent_while_unset() {
        assert_eq!(SpecKeys::of_first_version().missing_for(&Spec::default()), [""; 0]);
    }
}
