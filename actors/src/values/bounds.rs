//! What a session may do: the rules for its requests, and its sandbox.

use std::{borrow::Cow, fmt, marker::PhantomData, path::PathBuf};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, IntoDeserializer, value::MapAccessDeserializer},
};
use serde_json::Value;

use super::{PermissionPolicy, Result, Rule, parse_at};

/// In each list of rules or of paths.
const MAX_LISTED: usize = 1000;

/// Rules for an agent's requests. `deny` wins over `ask`, and `ask` over `allow`. A [`PermissionPolicy`] converts to
/// rules that have only a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Rules {
    /// For a request that no rule names. With none, an agent's rules use its `permissions`. A session's then ask if
    /// they have an `allow` list, and otherwise leave the request to the agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<PermissionPolicy>,
    /// Requests that go ahead.
    pub allow: Vec<Rule>,
    /// Requests that are put to the caller.
    pub ask: Vec<Rule>,
    /// Requests that are refused.
    pub deny: Vec<Rule>,
}

/// Rules for requests. "deny" wins over "ask", and "ask" over "allow".
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct RuleLists {
    /// For a request that no rule names. By default, "ask".
    default: Option<PermissionPolicy>,
    /// Requests that go ahead.
    allow: Vec<Rule>,
    /// Requests that are put to the caller.
    ask: Vec<Rule>,
    /// Requests that are refused.
    deny: Vec<Rule>,
}

impl Rules {
    /// Adds a rule to `allow`.
    pub fn allowing(mut self, rule: &str) -> Result<Self> {
        self.allow.push(rule.parse()?);
        Ok(self)
    }

    /// Adds a rule to `ask`.
    pub fn asking(mut self, rule: &str) -> Result<Self> {
        self.ask.push(rule.parse()?);
        Ok(self)
    }

    /// Adds a rule to `deny`.
    pub fn denying(mut self, rule: &str) -> Result<Self> {
        self.deny.push(rule.parse()?);
        Ok(self)
    }

    /// The rules of an agent whose `permissions` is `policy`.
    #[doc(hidden)]
    #[must_use]
    pub fn or(&self, policy: PermissionPolicy) -> Self {
        Self { default: self.default.or(Some(policy)), ..self.clone() }
    }

    pub(crate) fn fallback(&self) -> PermissionPolicy {
        self.default.unwrap_or(if self.allow.is_empty() { PermissionPolicy::Allow } else { PermissionPolicy::Ask })
    }

    pub(crate) fn restrictions(&self) -> impl Iterator<Item = &Rule> {
        self.deny.iter().chain(&self.ask)
    }

    pub(crate) fn is_only_a_default(&self) -> bool {
        self.allow.is_empty() && self.restrictions().next().is_none()
    }
}

impl From<PermissionPolicy> for Rules {
    fn from(policy: PermissionPolicy) -> Self {
        Self { default: Some(policy), ..Self::default() }
    }
}

/// Where a sandbox lets its programs write. Each mode is stricter than the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum SandboxMode {
    /// There is no sandbox.
    #[default]
    Off,
    /// In the session's folder, a private temporary folder and the agent's own state.
    Workspace,
    /// As in `workspace`, but not in the session's folder.
    ReadOnly,
}

/// What the kernel lets a session's programs do. A [`SandboxMode`] converts to one. Paths start at the session's
/// folder, unless they start with `/` or `~/`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Sandbox {
    /// Where they may write.
    pub mode: SandboxMode,
    /// Further places to write in. A session that names none has the agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write: Option<Vec<PathBuf>>,
    /// Those of the usual credentials that stay readable. A session that names none has the agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read: Option<Vec<PathBuf>>,
    /// Further files and folders that cannot be read.
    pub hide: Vec<PathBuf>,
    /// Whether checks and commands have a network. A worker always has, to reach its model.
    pub network: bool,
    /// Whether they inherit only a few harmless variables even when the mode is `Off`.
    pub clean_env: bool,
}

/// What the kernel lets a session's programs do. Paths start at the session's folder, or with / or ~/.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
struct SandboxSettings {
    /// By default, "workspace".
    mode: Option<SandboxMode>,
    /// Further places to write in.
    write: Option<Vec<PathBuf>>,
    /// Those of the usual credentials that stay readable, such as "~/.npmrc".
    read: Option<Vec<PathBuf>>,
    /// Further files and folders that cannot be read.
    hide: Vec<PathBuf>,
    /// False cuts the network for checks, set-up commands and built-in commands.
    network: Option<bool>,
    /// With the mode "off", true still keeps all but a few harmless variables from its programs.
    clean_env: bool,
}

impl From<SandboxMode> for Sandbox {
    fn from(mode: SandboxMode) -> Self {
        Self { mode, write: None, read: None, hide: Vec::new(), network: true, clean_env: false }
    }
}

impl Default for Sandbox {
    fn default() -> Self {
        SandboxMode::Off.into()
    }
}

impl Sandbox {
    /// Whether the kernel is to hold its programs.
    pub fn is_on(&self) -> bool {
        self.mode != SandboxMode::Off
    }

    /// What both this and `wish` permit.
    pub(crate) fn narrowed(self, wish: &Self) -> Self {
        let granted = |own: &Option<Vec<PathBuf>>, wished: &Option<Vec<PathBuf>>| match wished {
            _ if !self.is_on() => wished.clone(),
            // Only the same words will do: a path below a granted one may be a link to anywhere.
            Some(wished) => Some(own.iter().flatten().filter(|path| wished.contains(path)).cloned().collect()),
            None => own.clone(),
        };
        Self {
            mode: self.mode.max(wish.mode),
            write: granted(&self.write, &wish.write),
            read: granted(&self.read, &wish.read),
            hide: [&self.hide[..], &wish.hide].concat(),
            network: self.network && wish.network,
            clean_env: self.clean_env || wish.clean_env,
        }
    }

    /// Why it could not do what it says.
    pub(crate) fn fault(&self) -> Option<String> {
        let paths = || self.write.iter().chain(&self.read).flatten().chain(&self.hide);
        let is_odd = |path: &&PathBuf| path.to_str().is_none_or(|path| path.is_empty() || path.contains(['*', '\0']));
        match paths().find(is_odd) {
            Some(path) => Some(format!("{path:?} is not a file or folder; a sandbox takes no patterns")),
            None if paths().count() > MAX_LISTED => Some(format!("a sandbox takes at most {MAX_LISTED} paths")),
            None if !self.is_on() && (!self.hide.is_empty() || !self.network) => {
                Some("hide and network do nothing in the mode \"off\"; choose \"workspace\" or \"read-only\"".into())
            }
            None => None,
        }
    }
}

/// What one caller took away from a session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Narrowing {
    pub permissions: Option<Rules>,
    pub sandbox: Option<Sandbox>,
}

/// The narrowings of a session's ancestors and source, and then its own. They are kept as JSON, so that a session whose bounds
/// only a newer Callboard can read is still listed. It runs no turn here.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bounds(Vec<Value>);

impl Bounds {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// These bounds and `others`.
    pub fn with(mut self, others: &Self) -> Self {
        self.0.extend(others.0.iter().filter(|other| !self.0.contains(other)).cloned().collect::<Vec<_>>());
        self
    }

    /// These bounds, narrowed further.
    pub fn and(mut self, more: &Narrowing) -> Result<Self> {
        if more.permissions.is_some() || more.sandbox.is_some() {
            let json = serde_json::to_value(more).map_err(|error| super::Error::invalid(error.to_string()))?;
            // Values that were built in Rust have not been checked yet.
            parse_at::<Narrowing>("", &json)?;
            self.0.extend((!self.0.contains(&json)).then_some(json));
        }
        Ok(self)
    }

    pub fn read(&self) -> Result<Vec<Narrowing>> {
        self.0.iter().map(|narrowing| parse_at("the session's bounds", narrowing)).collect()
    }
}

/// A setting in its short form or its long one. Unlike an untagged enum, it keeps the cause and place of an error.
enum WordOrObject<W, O> {
    Word(W),
    Object(O),
}

impl<'de, W: Deserialize<'de>, O: Deserialize<'de>> Deserialize<'de> for WordOrObject<W, O> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<W, O>(PhantomData<(W, O)>);

        impl<'de, W: Deserialize<'de>, O: Deserialize<'de>> de::Visitor<'de> for Either<W, O> {
            type Value = WordOrObject<W, O>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("one word in quotes, or an object")
            }

            fn visit_str<E: de::Error>(self, word: &str) -> Result<Self::Value, E> {
                W::deserialize(word.to_owned().into_deserializer()).map(WordOrObject::Word)
            }

            fn visit_map<M: de::MapAccess<'de>>(self, map: M) -> Result<Self::Value, M::Error> {
                O::deserialize(MapAccessDeserializer::new(map)).map(WordOrObject::Object)
            }
        }

        deserializer.deserialize_any(Either(PhantomData))
    }
}

impl<'de> Deserialize<'de> for Rules {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match WordOrObject::<PermissionPolicy, RuleLists>::deserialize(deserializer)? {
            WordOrObject::Word(policy) => Ok(policy.into()),
            WordOrObject::Object(RuleLists { default, allow, ask, deny }) => {
                if allow.len().max(ask.len()).max(deny.len()) > MAX_LISTED {
                    return Err(de::Error::custom(format!("a list takes at most {MAX_LISTED} rules")));
                }
                Ok(Self { default, allow, ask, deny })
            }
        }
    }
}

impl<'de> Deserialize<'de> for Sandbox {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match WordOrObject::<SandboxMode, SandboxSettings>::deserialize(deserializer)? {
            WordOrObject::Word(mode) => Ok(mode.into()),
            WordOrObject::Object(SandboxSettings { mode, write, read, hide, network, clean_env }) => {
                let (mode, network) = (mode.unwrap_or(SandboxMode::Workspace), network.unwrap_or(true));
                let sandbox = Self { mode, write, read, hide, network, clean_env };
                sandbox.fault().map_or(Ok(sandbox), |fault| Err(de::Error::custom(fault)))
            }
        }
    }
}

fn either<W: JsonSchema, O: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    let forms = [generator.subschema_for::<W>(), generator.subschema_for::<O>()];
    schemars::json_schema!({"anyOf": forms})
}

impl JsonSchema for Rules {
    fn schema_name() -> Cow<'static, str> {
        "Rules".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        either::<PermissionPolicy, RuleLists>(generator)
    }
}

impl JsonSchema for Sandbox {
    fn schema_name() -> Cow<'static, str> {
        "Sandbox".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        either::<SandboxMode, SandboxSettings>(generator)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_wish_only_narrows_a_sandbox() {
        let own = json!({"write": ["/a", "/b"], "hide": ["x"], "network": false});
        for (own, wish, both) in [
            (json!("off"), json!({"write": ["/a"]}), json!({"write": ["/a"]})),
            (json!("read-only"), json!("workspace"), json!("read-only")),
            (own.clone(), json!("off"), own.clone()),
            (
                own,
                json!({"mode": "read-only", "write": ["/a", "/b/c", "/"], "read": ["~/.ssh"], "hide": ["y"]}),
                json!({"mode": "read-only", "write": ["/a"], "read": [], "hide": ["x", "y"], "network": false}),
            ),
        ] {
            let [own, wish, both] = [own, wish, both].map(|json| Sandbox::deserialize(json).unwrap());
            assert_eq!(own.narrowed(&wish), both);
        }
    }
}
