//! A real `callboard serve --http` process, and calls to its web API.

use std::{process::Stdio, sync::Arc};

use reqwest::{Client, Method};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

pub struct Node {
    pub child: Child,
    pub api: Api,
}

#[derive(Clone)]
pub struct Api {
    pub client: Client,
    pub base: String,
}

impl Node {
    /// Starts `callboard`, a command with no arguments yet, and waits until it listens.
    pub async fn start(mut callboard: Command) -> Self {
        callboard.args(["serve", "--http", "127.0.0.1:0", "--no-auth", "--tools", "core,specialists"]);
        let mut child = callboard.stdin(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let base = loop {
            let line = lines.next_line().await.unwrap().expect("the node ended before it listened");
            match line.split(' ').find(|word| word.starts_with("http://")) {
                Some(base) => break base.to_owned(),
                None => eprintln!("{line}"),
            }
        };
        let name = base.clone();
        tokio::spawn(async move {
            while let Ok(Some(line)) = lines.next_line().await {
                eprintln!("{name} {line}");
            }
        });
        Self { child, api: Api::new(base) }
    }
}

impl std::ops::Deref for Node {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Api {
    fn new(base: String) -> Self {
        #[allow(deprecated, reason = "it speaks plain HTTP, and only has to name a backend")]
        let tls = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let tls = tls.with_safe_default_protocol_versions().unwrap();
        let tls = tls.with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth();
        Self { client: Client::builder().tls_backend_preconfigured(tls).no_proxy().build().unwrap(), base }
    }

    /// The result or the error object. It fails only if the node gave neither.
    pub async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> reqwest::Result<Value> {
        let request = self.client.request(method, format!("{}/api/{path}", self.base));
        body.into_iter().fold(request, reqwest::RequestBuilder::json).send().await?.json().await
    }

    pub async fn get(&self, path: &str) -> Value {
        self.call(Method::GET, path, None).await.unwrap()
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        self.call(Method::POST, path, Some(&body)).await.unwrap()
    }

    /// A new session's path.
    pub async fn session(&self, agent: &str) -> String {
        let session = self.post("sessions", json!({"agentId": agent})).await;
        format!("sessions/{}", session["sessionId"].as_str().unwrap_or_else(|| panic!("{session}")))
    }

    pub async fn say(&self, session: &str, prompt: &str) -> Value {
        self.post(&format!("{session}/prompts"), json!({"prompt": prompt})).await
    }

    /// Sends a prompt without waiting, and gives the path that waits for its turn.
    pub async fn begin(&self, session: &str, prompt: &str) -> String {
        let turn = self.post(&format!("{session}/prompts"), json!({"prompt": prompt, "waitMs": 0})).await;
        format!("{session}?waitMs=30000&requestId={}", turn["requestId"].as_str().unwrap_or_else(|| panic!("{turn}")))
    }
}
