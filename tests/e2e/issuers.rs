//! Tokens from outside issuers.

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::routing::get;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures::future::join_all;
use http::StatusCode;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use karmada_gateway_sandbox::{ADMIN, Gateway, Issuer as RealIssuer};
use rcgen::KeyPair;
use tokio_util::task::AbortOnDropHandle;

use crate::support::*;

const AUDIENCE: &str = "fleet";

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            each_kind_of_key_works_by_discovery_by_jwks_and_from_files,
            an_outside_token_with_any_flaw_is_refused,
            keys_rotate_with_bounded_fetching_and_outlast_an_outage,
            an_outside_user_is_prefixed_filtered_and_named_in_the_audit_log,
            unsafe_issuer_settings_stop_the_start,
            a_real_issuers_tokens_work_through_its_outage_and_a_new_key,
        ]
    );
}

struct Signer {
    header: Header,
    private: EncodingKey,
    public_pem: String,
}

impl Signer {
    fn new(algorithm: Algorithm, id: &str) -> Result<Self> {
        let (kind, read): (_, fn(&[u8]) -> _) = match algorithm {
            Algorithm::ES256 => (&rcgen::PKCS_ECDSA_P256_SHA256, EncodingKey::from_ec_pem),
            Algorithm::ES384 => (&rcgen::PKCS_ECDSA_P384_SHA384, EncodingKey::from_ec_pem),
            Algorithm::EdDSA => (&rcgen::PKCS_ED25519, EncodingKey::from_ed_pem),
            _ => (&rcgen::PKCS_RSA_SHA256, EncodingKey::from_rsa_pem),
        };
        let pair = KeyPair::generate_for(kind)?;
        Ok(Self {
            header: Header {
                kid: Some(id.into()),
                ..Header::new(algorithm)
            },
            private: read(pair.serialize_pem().as_bytes())?,
            public_pem: pair.public_key_pem(),
        })
    }

    fn jwk(&self) -> Value {
        let jwk = match self.header.alg {
            Algorithm::EdDSA => {
                let key = pem::parse(&self.public_pem).unwrap().into_contents();
                json!({"kty": "OKP", "crv": "Ed25519", "x": BASE64_URL_SAFE_NO_PAD.encode(&key[key.len() - 32..])})
            }
            other => json!(Jwk::from_encoding_key(&self.private, other).unwrap()),
        };
        with(&jwk, json!({"kid": self.header.kid, "use": "sig"}))
    }

    fn token(&self, issuer: &str, changes: Value) -> String {
        let expiry = jsonwebtoken::get_current_timestamp() + 3600;
        let mut claims =
            json!({"iss": issuer, "aud": [AUDIENCE, "other"], "sub": "ann", "exp": expiry});
        json_patch::merge(&mut claims, &changes);
        jsonwebtoken::encode(&self.header, &claims, &self.private).unwrap()
    }
}

#[derive(Default)]
struct Published {
    /// `None` while the issuer is down.
    keys: Option<Vec<Value>>,
    fetches: u64,
}

/// Serves discovery and keys.
struct Issuer {
    url: String,
    published: Arc<Mutex<Published>>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Issuer {
    async fn start(keys: Option<Vec<Value>>) -> Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let description = json!({"issuer": url, "jwks_uri": format!("{url}/keys")}).to_string();
        let published = Arc::new(Mutex::new(Published { keys, fetches: 0 }));
        let keys = async |State(published): State<Arc<Mutex<Published>>>| {
            let mut published = published.lock().unwrap();
            published.fetches += 1;
            published
                .keys
                .as_ref()
                .map(|keys| json!({"keys": keys}).to_string())
                .ok_or(StatusCode::BAD_GATEWAY)
        };
        let router = axum::Router::new()
            .route("/.well-known/openid-configuration", get(description))
            .route("/keys", get(keys));
        let server =
            tokio::spawn(axum::serve(listener, router.with_state(published.clone())).into_future());
        Ok(Self {
            url,
            published,
            _server: AbortOnDropHandle::new(server),
        })
    }

    fn publish(&self, keys: Option<Vec<Value>>) {
        self.published.lock().unwrap().keys = keys;
    }

    fn fetches(&self) -> u64 {
        self.published.lock().unwrap().fetches
    }
}

fn section(issuer: &str, more: &str) -> String {
    format!("[[issuers]]\nissuer = '{issuer}'\naudiences = ['{AUDIENCE}']\n{more}\n")
}

async fn gateway_trusting(world: &World, settings: &str) -> Result<(Gateway, Client)> {
    world
        .gateway_with(
            Transport::Rest,
            &[&format!("--config={}", world.file(settings)?.display())],
        )
        .await
}

/// The token's user, or the reason for its refusal.
async fn verdict(client: &Client, token: &str) -> Value {
    match client.with_token(token).call("WhoAmI", json!({})).await {
        Ok(mut identity) => identity["user"].take(),
        Err(mut problem) => problem["reason"].take(),
    }
}

async fn until_verdict(client: &Client, token: &str, expected: &str) -> Result<()> {
    wait::until(expected, || async {
        Ok((verdict(client, token).await == expected).then_some(()))
    })
    .await
}

async fn each_kind_of_key_works_by_discovery_by_jwks_and_from_files(world: &World) -> Result<()> {
    use Algorithm::*;
    let signers =
        [RS256, PS512, ES256, ES384, EdDSA].map(|it| Signer::new(it, &format!("{it:?}")).unwrap());
    let unusable = [
        json!({"kty": "oct", "k": "c2VjcmV0"}),
        json!({"kty": "something new"}),
    ];
    let issuer = Issuer::start(Some(
        signers.iter().map(Signer::jwk).chain(unusable).collect(),
    ))
    .await?;
    let files = signers
        .iter()
        .map(|signer| world.file(&signer.public_pem))
        .collect::<Result<Vec<_>>>()?;
    let settings = [
        section(&issuer.url, ""),
        section(
            "by-url",
            &format!("user-prefix = 'url:'\njwks-url = '{}/keys'", issuer.url),
        ),
        section(
            "by-file",
            &format!("user-prefix = 'file:'\nkey-files = {files:?}"),
        ),
    ];
    let (_gateway, client) = gateway_trusting(world, &settings.concat()).await?;
    for signer in &signers {
        for (name, user) in [
            (issuer.url.as_str(), "oidc:ann"),
            ("by-url", "url:ann"),
            ("by-file", "file:ann"),
        ] {
            assert_eq!(
                verdict(&client, &signer.token(name, json!({}))).await,
                user,
                "{:?}",
                signer.header
            );
        }
    }
    assert_problem(
        &client.problem("WhoAmI", json!({})).await,
        401,
        "UNAUTHENTICATED",
        "--local-key",
    );
    Ok(())
}

async fn an_outside_token_with_any_flaw_is_refused(world: &World) -> Result<()> {
    let [signer, forger, of_another, for_encryption] =
        ["a", "a", "b", "c"].map(|id| Signer::new(Algorithm::ES256, id).unwrap());
    let issuer = Issuer::start(Some(vec![
        signer.jwk(),
        with(&for_encryption.jwk(), json!({"use": "enc"})),
    ]))
    .await?;
    let another = Issuer::start(Some(vec![of_another.jwk()])).await?;
    let settings = section(&issuer.url, "user-prefix = ''") + &section(&another.url, "");
    let (_gateway, client) = gateway_trusting(world, &settings).await?;
    let (changed, now) = (
        |changes| signer.token(&issuer.url, changes),
        jsonwebtoken::get_current_timestamp(),
    );
    assert_eq!(verdict(&client, &changed(json!({}))).await, "ann");
    let public_key_as_secret = Signer {
        header: Header {
            alg: Algorithm::HS256,
            ..signer.header.clone()
        },
        private: EncodingKey::from_secret(signer.public_pem.as_bytes())?,
        public_pem: String::new(),
    };
    let forged = [&forger, &of_another, &for_encryption, &public_key_as_secret]
        .map(|it| (it.token(&issuer.url, json!({})), "signature"));
    let flawed = [
        (changed(json!({"aud": "other"})), "audience"),
        (changed(json!({"aud": null})), "aud"),
        (changed(json!({"exp": null})), "exp"),
        (changed(json!({"exp": now - 30})), "expired"),
        (changed(json!({"nbf": now + 3000})), "not valid yet"),
        (
            changed(json!({"iss": "https://unknown.example.com"})),
            "issuer",
        ),
        (changed(json!({"sub": ADMIN})), "no outside issuer"),
        (
            changed(json!({"groups": ["system:masters"]})),
            "no outside issuer",
        ),
    ];
    for (token, mentions) in forged.into_iter().chain(flawed) {
        assert_problem(
            &client.with_token(&token).problem("WhoAmI", json!({})).await,
            401,
            "UNAUTHENTICATED",
            mentions,
        );
    }
    let claiming = client
        .with_token(&changed(json!({"own_identity": true})))
        .ok("WhoAmI", json!({}))
        .await?;
    assert_eq!(
        (&claiming["user"], &claiming["impersonated"]),
        (&json!("ann"), &json!(true))
    );
    Ok(())
}

async fn keys_rotate_with_bounded_fetching_and_outlast_an_outage(world: &World) -> Result<()> {
    let [old, new, unknown] =
        ["old", "new", "unknown"].map(|id| Signer::new(Algorithm::EdDSA, id).unwrap());
    let issuer = Issuer::start(None).await?;
    let [old_token, new_token, unknown_token] =
        [&old, &new, &unknown].map(|it| it.token(&issuer.url, json!({})));
    let (_gateway, client) = gateway_trusting(world, &section(&issuer.url, "")).await?;
    assert_eq!(verdict(&client, &old_token).await, "ISSUER_UNAVAILABLE");
    issuer.publish(Some(vec![old.jwk()]));
    until_verdict(&client, &old_token, "oidc:ann").await?;
    issuer.publish(Some(vec![old.jwk(), new.jwk()]));
    until_verdict(&client, &new_token, "oidc:ann").await?;

    let (before, started) = (issuer.fetches(), std::time::Instant::now());
    let verdicts = join_all((0..50).map(|_| verdict(&client, &unknown_token))).await;
    assert!(verdicts.iter().all(|it| it == "UNAUTHENTICATED"));
    assert!(issuer.fetches() - before <= 1 + started.elapsed().as_secs() / 5);

    issuer.publish(None);
    until_verdict(&client, &unknown_token, "ISSUER_UNAVAILABLE").await?;
    assert_eq!(verdict(&client, &old_token).await, "oidc:ann");

    // A withdrawn key is never asked about, so only the regular refresh can notice.
    issuer.publish(Some(vec![old.jwk()]));
    let (_gateway, client) =
        gateway_trusting(world, &section(&issuer.url, "key-refresh = '1s'")).await?;
    until_verdict(&client, &old_token, "oidc:ann").await?;
    issuer.publish(Some(vec![]));
    until_verdict(&client, &old_token, "ISSUER_UNAVAILABLE").await?;

    let files = [world.file(&old.public_pem)?, world.file(&new.public_pem)?];
    let (_gateway, client) = gateway_trusting(
        world,
        &section(
            &issuer.url,
            &format!("key-refresh = '1s'\nkey-files = {files:?}"),
        ),
    )
    .await?;
    std::fs::remove_file(&files[0])?;
    until_verdict(&client, &old_token, "ISSUER_UNAVAILABLE").await?;
    until_verdict(&client, &new_token, "oidc:ann").await
}

async fn an_outside_user_is_prefixed_filtered_and_named_in_the_audit_log(
    world: &World,
) -> Result<()> {
    let (signer, name) = (Signer::new(Algorithm::ES256, "a")?, world.unique("ann"));
    let (issuer, user) = (
        Issuer::start(Some(vec![signer.jwk()])).await?,
        format!("corp:{name}"),
    );
    world.grant_proxy(&user, "member1", &["get"]).await?;
    let rules = json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}]);
    world
        .grant(world.member("member1"), &user, "", rules)
        .await?;
    let settings = format!(
        "local-key = true\n{}",
        section(&issuer.url, "user-prefix = 'corp:'\ngroups = ['fleet-*']")
    );
    let (_gateway, admin) = gateway_trusting(world, &settings).await?;

    // The proxy would refuse the whole call for a group that it may not impersonate.
    let client =
        admin.with_token(&signer.token(&issuer.url, json!({"sub": name, "groups": ["cafeteria"]})));
    let nodes = client
        .ok(
            "ListResources",
            json!({"type": "nodes", "operationScope": "members", "clusters": ["member1"]}),
        )
        .await?;
    assert_eq!(column(&nodes["items"], "/name"), ["node1"]);

    let client = admin.with_token(&signer.token(
        &issuer.url,
        json!({"sub": name, "groups": ["cafeteria", "fleet-ops"]}),
    ));
    client
        .problem("DeleteResource", json!({"type": "cm", "name": "any"}))
        .await;
    let record = crate::audit::only_record(&admin, json!({"caller": [user]})).await?;
    assert_eq!(
        (&record["groups"], &record["outcome"]),
        (&json!(["corp:fleet-ops"]), &json!("FORBIDDEN"))
    );
    Ok(())
}

async fn unsafe_issuer_settings_stop_the_start(world: &World) -> Result<()> {
    let public = world.file(&Signer::new(Algorithm::EdDSA, "")?.public_pem)?;
    let private = world.file(&KeyPair::generate()?.serialize_pem())?;
    let from_file = |name, more| section(name, &format!("key-files = [{public:?}]\n{more}"));
    for (settings, complaint) in [
        (
            "oidc-issuer = 'https://id.example.com'".to_owned(),
            "needs an audience",
        ),
        ("oidc-audience = ['fleet']".to_owned(), "need --oidc-issuer"),
        ("local-key = false".to_owned(), "no token would be good"),
        (section("http://id.example.com", ""), "must be https"),
        (
            section("a", &format!("key-files = [{private:?}]")),
            "not a PEM public key",
        ),
        (
            from_file("a", "group-prefix = 'system:'"),
            "must not begin with",
        ),
        (
            from_file("a", "") + &from_file("b", ""),
            "give one a user-prefix",
        ),
        (from_file("a", "audience = 'x'"), "unknown field `audience`"),
    ] {
        let flag = format!("--config={}", world.file(&settings)?.display());
        assert_mentions(&world.complaint_about(&[&flag]).await, complaint);
    }
    Ok(())
}

/// oidc-provider, its URL, and a gateway that trusts it, with more of its settings.
pub async fn with_real_issuer(world: &World, more: &str) -> Result<(RealIssuer, String, Gateway)> {
    let url = RealIssuer::reserve_url()?;
    let settings = format!(
        "[[issuers]]\nissuer = '{url}'\naudiences = ['console', '{}']\nconsole.client-id = 'console'\n{more}",
        RealIssuer::AUDIENCE
    );
    let (gateway, _) = gateway_trusting(world, &settings).await?;
    Ok((
        start_real_issuer(world, &url, &gateway).await?,
        url,
        gateway,
    ))
}

async fn start_real_issuer(world: &World, url: &str, gateway: &Gateway) -> Result<RealIssuer> {
    RealIssuer::start(
        url,
        &format!("{}/console/", gateway.url()),
        &world.file("")?,
    )
    .await
}

async fn a_real_issuers_tokens_work_through_its_outage_and_a_new_key(world: &World) -> Result<()> {
    let (issuer, url, gateway) = with_real_issuer(world, "groups = ['robots']").await?;
    let client = Client::new(&gateway, Transport::Grpc, &[]).await?;
    let token_for = async |audience: &str| {
        let request = reqwest::Client::builder()
            .no_proxy()
            .build()?
            .post(format!("{url}/token"))
            .basic_auth("robot", Some("robot"));
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        let answer: Value = request
            .body(format!("grant_type=client_credentials&resource={audience}"))
            .send()
            .await?
            .json()
            .await?;
        anyhow::Ok(
            answer["access_token"]
                .as_str()
                .unwrap_or_else(|| panic!("{answer}"))
                .to_owned(),
        )
    };
    let old = token_for(RealIssuer::AUDIENCE).await?;
    until_verdict(&client, &old, "oidc:robot").await?;
    let groups = client.with_token(&old).ok("WhoAmI", json!({})).await?["groups"].to_string();
    assert!(
        groups.contains("oidc:robots") && !groups.contains("unbound"),
        "{groups}"
    );
    assert_problem(
        &client
            .with_token(&old)
            .problem("ListClusters", json!({}))
            .await,
        403,
        "FORBIDDEN",
        "oidc:robot",
    );
    assert_eq!(
        verdict(&client, &token_for("urn:another-service").await?).await,
        "UNAUTHENTICATED"
    );

    drop(issuer);
    assert_eq!(verdict(&client, &old).await, "oidc:robot");
    let _issuer = start_real_issuer(world, &url, &gateway).await?;
    until_verdict(
        &client,
        &token_for(RealIssuer::AUDIENCE).await?,
        "oidc:robot",
    )
    .await?;
    assert_eq!(verdict(&client, &old).await, "UNAUTHENTICATED");
    Ok(())
}
