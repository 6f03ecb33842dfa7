//! The `--delete-budget` that a shard's agent runs with.

use nexus_shared::{
    api::Budget,
    cluster::{self, Detail},
    model::{Tags, names::SYSTEM_NAMESPACE},
};
use serde_json::Value;

use crate::{
    connection::Connection,
    failure::Outcome,
    output,
    setup::{Deployed, Side},
};

const FLAG: &str = "--delete-budget";
const VARIABLE: &str = "NEXUS_DELETE_BUDGET";

/// Says so if the shard has joined and its setting cannot be told.
pub async fn of_agent(shard: &Connection, has_joined: bool) -> Outcome<Budget> {
    let deployed = Deployed::read(shard, Side::Shard).await?;
    let (name, budget) = (deployed.name(), setting(shard, deployed.container()).await);
    if budget.is_none() && has_joined {
        output::note(&format!("cannot read the delete budget of deployment/{name}; supposing {}", Budget::Auto));
    }
    Ok(budget.unwrap_or_default())
}

/// Where a container may have the setting from.
#[derive(Debug, PartialEq)]
enum Place<'a> {
    Given(&'a str),
    Key { map: &'a str, key: &'a str },
    Unreadable,
}

/// A flag goes before a variable, and that before a ConfigMap in `envFrom`. Of two alike, the later counts.
fn places(container: &Value) -> Vec<Place<'_>> {
    let list = |field| container[field].as_array().into_iter().flatten();
    let words: Vec<_> = list("command").chain(list("args")).filter_map(Value::as_str).collect();
    let flags = (0..words.len()).rev().filter_map(|index| match words[index].strip_prefix(FLAG)? {
        "" => words.get(index + 1).copied(),
        rest => rest.strip_prefix('='),
    });
    let variables = list("env").rev().filter(|it| it["name"] == VARIABLE);
    let variables = variables.map(|it| it["value"].as_str().map_or(Place::Unreadable, Place::Given));
    let maps = list("envFrom").rev().filter_map(|source| {
        let key = VARIABLE.strip_prefix(source["prefix"].as_str().unwrap_or_default())?;
        Some(source["configMapRef"]["name"].as_str().map_or(Place::Unreadable, |map| Place::Key { map, key }))
    });
    flags.map(Place::Given).chain(variables).chain(maps).collect()
}

async fn setting(shard: &Connection, container: &Value) -> Option<Budget> {
    container.as_object()?;
    let maps = cluster::resource("ConfigMap").within(SYSTEM_NAMESPACE);
    for place in places(container) {
        let value = match place {
            Place::Given(value) => Some(value.into()),
            Place::Key { map, key } => {
                let map = shard.cluster.get(&maps, map, Detail::Whole).await.ok()?;
                map.and_then(|map| map.content.parse::<Tags>("data").ok()?.remove(key))
            }
            Place::Unreadable => return None,
        };
        if let Some(value) = value {
            return value.parse().ok();
        }
    }
    Some(Budget::Auto)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_setting_is_looked_for_where_the_agent_would_take_it_from() {
        let variable = json!([{"name": VARIABLE, "value": "3"}]);
        for (container, expected) in [
            (json!({"args": ["--delete-budget=1", FLAG, "2"], "env": variable}), Some(Place::Given("2"))),
            (json!({"env": variable, "envFrom": [{"configMapRef": {"name": "a"}}]}), Some(Place::Given("3"))),
            (json!({"env": [{"name": VARIABLE, "valueFrom": {}}]}), Some(Place::Unreadable)),
            (
                json!({"envFrom": [{"prefix": "NEXUS_", "configMapRef": {"name": "a"}}]}),
                Some(Place::Key { map: "a", key: "DELETE_BUDGET" }),
            ),
            (json!({"envFrom": [{"secretRef": {"name": "a"}}]}), Some(Place::Unreadable)),
            (json!({"args": ["--delete-budgets=1"], "envFrom": [{"prefix": "X_", "secretRef": {"name": "a"}}]}), None),
        ] {
            assert_eq!(places(&container).into_iter().next(), expected, "{container}");
        }
    }
}
