//! Access tokens of an issuer on loopback.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, routing::get};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{Client, Rig};
use crate::support::with;

struct Key {
    id: &'static str,
    private: EncodingKey,
    public: Vec<u8>,
}

impl Key {
    fn new(id: &'static str) -> Self {
        let der = Ed25519KeyPair::generate_pkcs8(&ring::rand::SystemRandom::new()).unwrap();
        let public = Ed25519KeyPair::from_pkcs8(der.as_ref()).unwrap().public_key().as_ref().to_vec();
        Self { id, private: EncodingKey::from_ed_der(der.as_ref()), public }
    }

    fn sign(&self, claims: &Value) -> String {
        let header = Header { kid: Some(self.id.into()), ..Header::new(Algorithm::EdDSA) };
        jsonwebtoken::encode(&header, claims, &self.private).unwrap()
    }
}

/// It has only OpenID Connect's metadata, after its path, as Keycloak has.
struct Issuer {
    url: String,
    /// The published keys, and how often they were asked for.
    keys: Arc<Mutex<(Value, usize)>>,
    _serving: AbortOnDropHandle<()>,
}

impl Issuer {
    async fn start(key: &Key) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, keys) =
            (format!("http://{}/realm", listener.local_addr().unwrap()), Arc::<Mutex<(Value, usize)>>::default());
        let (metadata, shared) = (json!({"issuer": url, "jwks_uri": format!("{url}/keys")}), keys.clone());
        let list = async move || {
            let mut keys = shared.lock().unwrap();
            keys.1 += 1;
            Json(keys.0.clone())
        };
        let app = Router::new()
            .route("/realm/.well-known/openid-configuration", get(Json(metadata)))
            .route("/realm/keys", get(list));
        let _serving = AbortOnDropHandle::new(tokio::spawn(async { axum::serve(listener, app).await.unwrap() }));
        let issuer = Self { url, keys, _serving };
        issuer.publish(key);
        issuer
    }

    fn publish(&self, key: &Key) {
        let x = BASE64_URL_SAFE_NO_PAD.encode(&key.public);
        let keys =
            json!([{"kty": "unheard-of"}, {"kty": "OKP", "crv": "Ed25519", "use": "sig", "kid": key.id, "x": x}]);
        self.keys.lock().unwrap().0 = json!({"keys": keys});
    }

    /// Those of a good token, with `more` laid over them. A null takes one out.
    fn claims(&self, more: Value) -> Value {
        let mut claims = with(
            json!({"iss": self.url, "aud": ["other", "board"], "sub": "ada", "exp": get_current_timestamp() + 600}),
            more,
        );
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        claims
    }

    async fn trusted(&self, mut oauth: Value) -> Rig {
        (oauth["issuer"], oauth["audience"]) = (json!(self.url), json!("board"));
        Rig::new(json!({"http": {"oauth": oauth, "tokens": {"ci": {"token": "static"}}}})).await
    }
}

async fn status(client: &Client, token: &str) -> u16 {
    client.token(token).get("/api/sessions").await.status
}

#[tokio::test]
async fn a_token_is_checked_for_signature_issuer_audience_and_time() {
    let (key, now) = (Key::new("1"), get_current_timestamp());
    let issuer = Issuer::start(&key).await;
    let (rig, good) = (issuer.trusted(json!({})).await, issuer.claims(json!({})));
    for fine in [json!({}), json!({"aud": "board"}), json!({"nbf": now + 30})] {
        assert_eq!(status(&rig.client, &key.sign(&issuer.claims(fine))).await, 200);
    }
    let with = |claims: Value| key.sign(&issuer.claims(claims));
    let shared = Header { kid: Some("1".into()), ..Header::default() };
    let unsigned =
        [json!({"alg": "none", "kid": "1"}), good.clone()].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    for (token, cause) in [
        (Key::new("1").sign(&good), "not signed with a key of the issuer"),
        (jsonwebtoken::encode(&shared, &good, &EncodingKey::from_secret(&key.public).unwrap()).unwrap(), "private key"),
        (unsigned.join(".") + ".", "signed JWT"),
        (with(json!({"iss": "https://other.test"})), "its issuer"),
        (with(json!({"iss": null})), "no valid iss"),
        (with(json!({"aud": "other"})), "its audience"),
        (with(json!({"aud": null})), "no valid aud"),
        (with(json!({"exp": now - 2})), "expired"),
        (with(json!({"exp": null})), "no valid exp"),
        (with(json!({"nbf": now + 600})), "not valid yet"),
        (with(json!({"nbf": "soon"})), "no valid nbf"),
        (with(json!({"sub": ""})), "no name"),
        (with(json!({"sub": "ci"})), "belongs to an entry of http.tokens"),
    ] {
        let response = rig.client.token(&token).get("/api/sessions").await;
        assert!(
            response.status == 401 && response.header("www-authenticate").unwrap().contains("invalid_token"),
            "{cause}"
        );
        let said = response.text().await;
        assert!(said.contains(cause) && !said.contains(&token), "{said}");
    }
    assert_eq!((status(&rig.client, "static").await, issuer.keys.lock().unwrap().1), (200, 1));
}

#[tokio::test]
async fn the_challenge_leads_to_the_issuer_and_claims_make_the_caller() {
    let key = Key::new("1");
    let issuer = Issuer::start(&key).await;
    let rig = issuer
        .trusted(json!({"scopes": ["work"], "nameClaim": "email", "admins": ["ops@x"], "agents": ["echo"]}))
        .await;
    let base = format!("http://{}", rig.client.address);
    let nobody = Client::new(rig.client.address);
    let challenge = format!(
        "Bearer realm=\"callboard\", scope=\"work\", resource_metadata=\"{base}/.well-known/oauth-protected-resource\""
    );
    assert_eq!(nobody.post("/mcp", json!({})).await.header("www-authenticate"), Some(&*challenge));
    for path in ["", "/mcp"] {
        let metadata = nobody.get(&format!("/.well-known/oauth-protected-resource{path}")).await.ok().await;
        assert_eq!(
            (&metadata["resource"], &metadata["authorization_servers"]),
            (&json!(base.clone() + "/mcp"), &json!([issuer.url]))
        );
    }

    let user = |claims: Value| rig.client.token(&key.sign(&issuer.claims(claims)));
    let lacking = user(json!({"email": "ada@x", "scope": "read"})).get("/api/sessions").await;
    assert!(lacking.status == 403 && lacking.header("www-authenticate").unwrap().contains("insufficient_scope"));
    let ada = user(json!({"email": "ada@x", "scope": "read work"}));
    let hers = ada.session("echo").await;
    assert_eq!(
        user(json!({"email": "bob@x", "scp": ["work"]})).get(&hers).await.refusal().await,
        "404 session_not_found"
    );
    assert_eq!(user(json!({"email": "ops@x", "scp": "work"})).get(&hers).await.status, 200);
    assert_eq!(ada.post("/api/sessions", json!({"agentId": "held"})).await.refusal().await, "403 not_allowed");

    let brief = user(json!({"email": "ada@x", "scope": "work", "exp": get_current_timestamp() + 3}));
    let mut events = brief.get(&format!("{hers}/events")).await;
    assert_eq!((events.status, events.event().await), (200, None));
}

#[tokio::test]
async fn keys_rotate_and_an_issuer_that_is_down_is_not_the_callers_fault() {
    let (old, new) = (Key::new("old"), Key::new("new"));
    let issuer = Issuer::start(&old).await;
    let (rig, claims) = (issuer.trusted(json!({})).await, issuer.claims(json!({})));
    let (by_old, by_new) = (old.sign(&claims), new.sign(&claims));
    assert_eq!(status(&rig.client, &by_old).await, 200);

    issuer.publish(&new);
    let crowd = futures::future::join_all((0..20).map(|_| status(&rig.client, &by_new))).await;
    assert_eq!(crowd, [200; 20]);
    assert!(issuer.keys.lock().unwrap().1 <= 3);
    assert_eq!(status(&rig.client, &by_old).await, 401);

    issuer.keys.lock().unwrap().0 = json!("under maintenance");
    assert_eq!((status(&rig.client, &by_old).await, status(&rig.client, &by_new).await), (503, 200));
}
