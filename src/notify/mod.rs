//! The receivers of notices: commands and webhooks. The kernel decides what is sent, and when.

mod command;
mod webhook;

use std::{collections::HashSet, time::Duration};

use callboard_actors::{Receiver, Subscription};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use self::{command::Command, webhook::Webhook};
use crate::{Builder, Config, Error, Result, config::notify::NotifyConfig};

/// How long a receiver has for one event.
const DEADLINE: Duration = Duration::from_secs(15);
const MAX_RECEIVERS: usize = 32;

/// Gives `builder` the receivers in `config`.
pub(crate) fn add(mut builder: Builder, config: &Config) -> Result<Builder> {
    if config.notify.len() > MAX_RECEIVERS {
        return Err(Error::config(format!("notify has over {MAX_RECEIVERS} entries; let one command tell the rest")));
    }
    let mut addresses = HashSet::new();
    for (index, entry) in config.notify.iter().enumerate() {
        let id = format!("notify[{index}]");
        let receiver = receiver(&id, entry, config).map_err(|fault| Error::config(format!("{id}{fault}")))?;
        // A process knows the notices that another left for it by this, so it must not change with a new secret.
        let mut address = json!([entry.command, entry.url.as_ref().map(ExposeSecret::expose_secret)]);
        while !addresses.insert(address.to_string()) {
            address = Value::Array(vec![address]);
        }
        builder = builder.receiver(id, Subscription::new(&address, &entry.on), receiver);
    }
    Ok(builder)
}

/// The fault goes on from the entry's place in the config file.
fn receiver(id: &str, entry: &NotifyConfig, config: &Config) -> Result<Box<dyn Receiver>, &'static str> {
    match entry {
        NotifyConfig { on, .. } if on.is_empty() => Err(".on is empty; name finished, failed or permission"),
        NotifyConfig { command: Some(words), url: None, secret: None, env, .. } => {
            Ok(Box::new(Command::new(id, words, env, &config.secret_variables)?))
        }
        NotifyConfig { command: None, url: Some(url), secret, env, .. } if env.is_empty() => {
            Ok(Box::new(Webhook::new(url.expose_secret(), secret.as_ref().map(ExposeSecret::expose_secret))?))
        }
        _ => Err(" needs either a command, which may have env, or a url, which may have a secret"),
    }
}
