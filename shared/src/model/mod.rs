//! The words that everything else is made of: keys, objects, digests, selectors, streams, names and limits.

pub mod digest;
pub mod key;
pub mod limits;
pub mod names;
pub mod object;
pub mod scope;
pub mod selector;
pub mod stream;
pub mod text;

pub use self::{digest::*, key::*, object::*, scope::*, selector::*, stream::*};

/// Stores a type as the string that its `Display` writes and its `FromStr` reads.
macro_rules! stored_as_string {
    ($type:ident) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string"})
            }
        }
    };
}
pub(crate) use stored_as_string;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
