//! A provider's key: where it comes from, and which header carries it.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use callboard_actors::{Error, Reason, Result, decode_text};
use reqwest::RequestBuilder;
use secrecy::{ExposeSecret, SecretString};
use tokio::{io::AsyncReadExt, sync::Mutex, time::timeout};

use crate::{
    process::{self, Program, Spawned},
    wire::{Secrets, http::sensitive},
};

pub(super) const AUTHORIZATION: &str = "authorization";
/// Anything shorter is no secret, and hiding it would garble the message.
pub(super) const MIN_SECRET_BYTES: usize = 4;
/// A password manager may wait for a fingerprint.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 64 << 10;

/// One key, as it was given or printed.
#[derive(Clone)]
pub(super) struct Token(Arc<SecretString>);

pub(super) enum Source {
    Fixed(Token),
    Command(Box<Command>),
}

pub(super) struct Key {
    source: Source,
    /// The headers that the service may know it by, the likeliest first. Some refuse a request that has two.
    headers: Vec<&'static str>,
    /// The one that has worked.
    accepted: OnceLock<&'static str>,
}

/// A program that prints a key.
pub(super) struct Command {
    program: Program,
    /// Its place in the config.
    setting: String,
    lifetime: Duration,
    secrets: Secrets,
    /// Locked while the program runs, so that calls which need a key together run it once.
    printed: Mutex<Printed>,
}

#[derive(Default)]
struct Printed {
    /// By the wall clock, which unlike the monotonic one goes on while a laptop sleeps.
    latest: Option<(Token, SystemTime)>,
    /// Calls under way may still have the key before.
    previous: Option<Token>,
}

impl Token {
    /// There is none if a header cannot hold `text`.
    pub(super) fn new(text: &str) -> Option<Self> {
        sensitive(text).map(|_| Self(Arc::new(text.into())))
    }

    pub(super) fn sign(&self, request: RequestBuilder, header: &'static str) -> RequestBuilder {
        let scheme = if header == AUTHORIZATION { "Bearer " } else { "" };
        match sensitive(&format!("{scheme}{}", self.text())) {
            Some(value) => request.header(header, value),
            None => request,
        }
    }

    fn text(&self) -> &str {
        self.0.expose_secret()
    }
}

impl Key {
    /// There is none without a header to put it in.
    pub(super) fn new(source: Source, headers: Vec<&'static str>) -> Option<Self> {
        (!headers.is_empty()).then(|| Self { source, headers, accepted: OnceLock::new() })
    }

    /// The headers to try, in order.
    pub(super) fn headers(&self) -> &[&'static str] {
        self.accepted.get().map_or(&self.headers, std::slice::from_ref)
    }

    pub(super) fn was_accepted_in(&self, header: &'static str) {
        self.accepted.get_or_init(|| header);
    }

    /// The key to use. If one was `refused`, it is the same only where there is no other to be had.
    pub(super) async fn token(&self, refused: Option<&Token>) -> Result<Token> {
        match &self.source {
            Source::Fixed(token) => Ok(token.clone()),
            Source::Command(command) => command.token(refused).await,
        }
    }
}

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Command {
    /// What it prints is added to `secrets`.
    pub(super) fn new(words: &[String], setting: String, lifetime: Duration, secrets: Secrets) -> Result<Self> {
        let Some((command, args)) = words.split_first().filter(|(command, _)| !command.trim().is_empty()) else {
            let example = r#"["gcloud", "auth", "print-access-token"]"#;
            return Err(Error::config(format!("{setting} names no program; it should look like {example}")));
        };
        let program = Program { command: command.clone(), args: args.to_vec(), ..Program::default() };
        Ok(Self { program, setting, lifetime, secrets, printed: Mutex::default() })
    }

    async fn token(&self, refused: Option<&Token>) -> Result<Token> {
        let mut printed = self.printed.lock().await;
        if let Some((token, at)) = &printed.latest
            && at.elapsed().is_ok_and(|age| age < self.lifetime)
            && refused != Some(token)
        {
            return Ok(token.clone());
        }
        let token = self.run().await?;
        let replaced = printed.latest.replace((token.clone(), SystemTime::now()));
        if let Some((replaced, _)) = replaced.filter(|(replaced, _)| *replaced != token) {
            printed.previous.replace(replaced).inspect(|spent| self.secrets.remove(spent.text()));
        }
        self.secrets.add([token.text()], MIN_SECRET_BYTES);
        Ok(token)
    }

    /// No error repeats what the program wrote to stdout, which may be a key.
    async fn run(&self) -> Result<Token> {
        let setting = &self.setting;
        let Spawned { process, stdin, stdout, .. } = process::spawn(&self.program, setting, setting).await?;
        drop(stdin);
        let mut output = Vec::new();
        let reading = async {
            let mut stdout = stdout.take(MAX_OUTPUT_BYTES);
            let _ = stdout.read_to_end(&mut output).await;
            // A program that has more to say must not be left blocked on its pipe.
            drop(stdout);
            process.exited().await
        };
        let exit = timeout(COMMAND_TIMEOUT, reading).await;
        // `pass` and its kind print notes below the password.
        let text = decode_text(&output).unwrap_or_default();
        let line = text.trim().lines().next().unwrap_or_default().trim();
        let key = line.strip_prefix("Bearer ").unwrap_or(line);
        let fault = match (exit, Token::new(key)) {
            (Err(_), _) => format!("gave no key within {COMMAND_TIMEOUT:?}"),
            _ if output.len() as u64 == MAX_OUTPUT_BYTES => format!("printed {MAX_OUTPUT_BYTES} bytes or more"),
            (Ok(exit), _) if !exit.0.is_some_and(|status| status.success()) => format!("failed ({exit})"),
            _ if key.is_empty() => "printed no key".to_owned(),
            (_, Some(token)) if !key.contains(char::is_whitespace) && !key.starts_with('{') => return Ok(token),
            _ => "printed something that is not a key on its first line".to_owned(),
        };
        process.secrets.add([key], MIN_SECRET_BYTES);
        let message = process.with_stderr(format!("{setting} {fault}; run it in a terminal, and sign in if it asks"));
        Err(Reason::MissingKey.error(self.secrets.mask(&process.secrets.mask(&message))))
    }
}
