//! Parses a kubeconfig as Go does, where `null` means absent and an absent name is empty. kube's types refuse both.

use kube::config::Kubeconfig;
use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// One YAML document.
pub struct Document(pub Kubeconfig);

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(yaml: D) -> Result<Self, D::Error> {
        serde_json::from_value(yaml.deserialize_any(Place("", "file"))?).map(Self).map_err(D::Error::custom)
    }
}

/// The field that a value stands under, and its own: [`ITEM`] in a list.
#[derive(Clone, Copy)]
struct Place<'a>(&'a str, &'a str);

const ITEM: &str = "-";

impl<'de> DeserializeSeed<'de> for Place<'_> {
    type Value = Value;

    /// YAML cannot tell by itself that `0123` or `no` is meant as text, so each field is asked for as what it is.
    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<Value, D::Error> {
        match (self.0, self.1) {
            ("file", "preferences" | "clusters" | "users" | "contexts")
            | ("file" | "preferences" | "cluster" | "user" | "context", "extensions")
            | ("clusters", "cluster" | ITEM)
            | ("users", "user" | ITEM)
            | ("contexts", "context" | ITEM)
            | ("extensions" | "env", ITEM)
            | ("user", "exec" | "auth-provider" | "as-groups" | "as-user-extra")
            | ("exec", "args" | "env")
            | ("auth-provider", "config")
            | ("as-user-extra", _) => yaml.deserialize_any(self),
            (_, ITEM)
            | ("env" | "config", _)
            | ("file", "current-context" | "apiVersion" | "kind")
            | ("clusters" | "users" | "contexts" | "extensions" | "auth-provider", "name")
            | ("context", "cluster" | "user" | "namespace")
            | ("cluster", "server" | "proxy-url" | "tls-server-name")
            | ("cluster", "certificate-authority" | "certificate-authority-data")
            | ("user", "username" | "password" | "token" | "tokenFile" | "as" | "as-uid")
            | ("user", "client-certificate" | "client-certificate-data" | "client-key" | "client-key-data")
            | ("exec", "apiVersion" | "command" | "installHint") => Option::<String>::deserialize(yaml).map(Into::into),
            ("cluster", "insecure-skip-tls-verify" | "disable-compression")
            | ("preferences", "colors")
            | ("exec", "provideClusterInfo") => Option::<bool>::deserialize(yaml).map(Into::into),
            _ => Value::deserialize(yaml),
        }
    }
}

impl<'de> Visitor<'de> for Place<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a list or a map")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let items = std::iter::from_fn(|| list.next_element_seed(Place(self.1, ITEM)).transpose());
        items.filter(|item| !matches!(item, Ok(Value::Null))).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let under = if self.1 == ITEM { self.0 } else { self.1 };
        let required: &[&str] = match under {
            "clusters" | "users" | "contexts" | "auth-provider" => &["name"],
            "extensions" => &["name", "extension"],
            "context" => &["cluster"],
            _ => &[],
        };
        let mut fields: Map<_, _> = required.iter().map(|name| ((*name).into(), "".into())).collect();
        while let Some(name) = map.next_key::<String>()? {
            let value = map.next_value_seed(Place(under, &name))?;
            if !(value.is_null() || name == "interactiveMode" && value == "") {
                fields.insert(name, value);
            }
        }
        Ok(fields.into())
    }
}
