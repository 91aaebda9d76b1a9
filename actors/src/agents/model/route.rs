//! Which provider and model a prompt goes to.

use crate::RuntimeParams;

/// What routing needs to know of a provider.
pub(super) trait Catalog {
    fn id(&self) -> &str;
    fn lists(&self, model: &str) -> bool;
    fn has_default_model(&self) -> bool;
}

/// Picks among `providers`, starting from `default`. `layers` are the agent's, the session's and the prompt's
/// settings. The error is the id of a provider that is not among them.
pub(super) fn route<'p, 'l, P: Catalog>(
    providers: &'p [P],
    default: &'p P,
    layers: [&'l RuntimeParams; 3],
) -> Result<(&'p P, Option<&'l String>), &'l str> {
    let lister = |model: &str| providers.iter().find(|provider| provider.lists(model));
    let (mut provider, mut model, mut model_decides) = (default, None::<&String>, false);
    for layer in layers {
        if let Some(id) = &layer.provider {
            let named = providers.iter().find(|provider| provider.id() == id).ok_or(id.as_str())?;
            // A model that was chosen for one provider is of no use to the next.
            let stale = |model: &&String| match lister(model) {
                Some(_) => !named.lists(model),
                None => named.id() != provider.id() && named.has_default_model(),
            };
            model.take_if(|model| stale(model));
            (provider, model_decides) = (named, false);
        }
        if let Some(name) = layer.model.as_ref().filter(|name| !name.trim().is_empty()) {
            (model, model_decides) = (Some(name), layer.provider.is_none());
        }
    }
    let elsewhere = model.filter(|model| model_decides && !provider.lists(model)).and_then(|model| lister(model));
    Ok((elsewhere.unwrap_or(provider), model))
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Catalog for (&str, &[&str]) {
        fn id(&self) -> &str {
            self.0
        }

        fn lists(&self, model: &str) -> bool {
            self.1.contains(&model)
        }

        fn has_default_model(&self) -> bool {
            !self.1.is_empty()
        }
    }

    /// Layers and the result are written `provider/model`, with either side empty.
    fn routed(layers: [&str; 3]) -> String {
        let providers: [(&str, &[&str]); 3] = [("a", &["a1", "both"]), ("b", &["b1", "both"]), ("bare", &[])];
        let layers = layers.map(|layer| {
            let (provider, model) = layer.split_once('/').unwrap();
            let named = |name: &str| (!name.is_empty()).then(|| name.to_owned());
            RuntimeParams { provider: named(provider), model: named(model), ..RuntimeParams::default() }
        });
        match route(&providers, &providers[0], layers.each_ref()) {
            Ok((provider, model)) => format!("{}/{}", provider.0, model.map_or("", |model| model)),
            Err(unknown) => format!("no {unknown}"),
        }
    }

    #[test]
    fn prompts_go_where_their_provider_and_model_say() {
        for (layers, expected) in [
            (["/", "/", "/"], "a/"),
            (["/", "b/", "/"], "b/"),
            (["/", "a/", "/b1"], "b/b1"),
            (["/", "b/", "/both"], "b/both"),
            (["/", "b/", "/new"], "b/new"),
            (["/", "/b1", "/new"], "a/new"),
            (["/", "/", "a/b1"], "a/b1"),
            (["/a1", "/", "b/"], "b/"),
            (["/new", "/", "b/"], "b/"),
            (["/new", "a/", "/"], "a/new"),
            (["/both", "b/", "/"], "b/both"),
            (["/", "/a1", "bare/"], "bare/"),
            (["/", "/new", "bare/"], "bare/new"),
            (["/", "/", "c/"], "no c"),
        ] {
            assert_eq!(routed(layers), expected, "{layers:?}");
        }
    }
}
