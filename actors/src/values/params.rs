use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, JsonObject, Result};

/// How closely a model looks at an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Detail {
    Low,
    High,
    Original,
    Auto,
}

/// How hard a model or a worker reasons.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Effort {
    Low,
    Medium,
    High,
    Max,
}

impl Effort {
    /// Its word in JSON.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Settings for a model call. Layers merge field by field, and the later one wins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RuntimeParams {
    /// One of the agent's providers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    /// The model's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// From 0 to 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 2))]
    pub temperature: Option<f64>,
    /// The most tokens to generate.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_tokens: Option<u32>,
    /// From 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1))]
    pub top_p: Option<f64>,
    /// Sample among this many tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub top_k: Option<u32>,
    /// Text that ends the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_sequences: Option<Vec<String>>,
    /// Replaces the agent's system prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_prompt: Option<String>,
    /// The detail level for images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Detail>,
    /// How hard to reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    /// Extra fields for the provider's request body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_specific: Option<JsonObject>,
}

impl RuntimeParams {
    /// These settings with `later` laid over them. `provider_specific` merges by top-level key.
    #[must_use]
    pub fn merge(mut self, later: &Self) -> Self {
        let later = later.clone();
        if let Some(extra) = later.provider_specific {
            self.provider_specific.get_or_insert_default().extend(extra);
        }
        Self {
            provider: later.provider.or(self.provider),
            model: later.model.or(self.model),
            temperature: later.temperature.or(self.temperature),
            max_tokens: later.max_tokens.or(self.max_tokens),
            top_p: later.top_p.or(self.top_p),
            top_k: later.top_k.or(self.top_k),
            stop_sequences: later.stop_sequences.or(self.stop_sequences),
            system_prompt: later.system_prompt.or(self.system_prompt),
            detail: later.detail.or(self.detail),
            effort: later.effort.or(self.effort),
            provider_specific: self.provider_specific,
        }
    }

    /// Refuses a value that is out of range, naming it under `place`.
    pub fn check(&self, place: &str) -> Result<()> {
        let most = f64::from(u32::MAX);
        let ranges = [
            ("temperature", self.temperature, 0.0, 2.0),
            ("topP", self.top_p, 0.0, 1.0),
            ("maxTokens", self.max_tokens.map(f64::from), 1.0, most),
            ("topK", self.top_k.map(f64::from), 1.0, most),
        ];
        for (name, value, min, max) in ranges {
            if let Some(value) = value.filter(|value| !(min..=max).contains(value)) {
                return Err(Error::invalid(format!("{place}.{name} is {value}; it must be from {min} to {max}")));
            }
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::parse_at;

    fn params(value: Value) -> RuntimeParams {
        parse_at("runtimeParams", &value).unwrap()
    }

    #[test]
    fn later_fields_win_and_provider_specific_merges_by_top_level_key() {
        let base = params(json!({"model": "a", "topK": 3, "providerSpecific": {"x": {"deep": 1}, "y": 1}}));
        let later = params(json!({"model": "b", "temperature": 0, "providerSpecific": {"x": {"other": 2}}}));
        let merged =
            json!({"model": "b", "temperature": 0, "topK": 3, "providerSpecific": {"x": {"other": 2}, "y": 1}});
        assert_eq!(base.merge(&later), params(merged));
    }

    #[test]
    fn a_bad_field_is_named() {
        for (value, name) in [
            (json!({"temperature": 2.5}), "runtimeParams.temperature"),
            (json!({"topP": -0.1}), "runtimeParams.topP"),
            (json!({"maxTokens": 0}), "runtimeParams.maxTokens"),
            (json!({"topK": "many"}), "runtimeParams.topK"),
            (json!({"detail": "huge"}), "runtimeParams.detail"),
            (json!({"temprature": 1}), "temprature"),
        ] {
            let error = parse_at::<RuntimeParams>("runtimeParams", &value).and_then(|p| p.check("runtimeParams"));
            assert!(error.unwrap_err().message().contains(name), "{name}");
        }
    }
}
