//! Tokens, and whose rights a call has.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures::future::try_join_all;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use karmada_gateway_sandbox::ADMIN;

use crate::support::*;

pub fn register(suite: &mut Suite) {
    rpcs! {
        WhoAmI: WhoAmIRequest => Identity,
    }
    each!(
        suite,
        Transport::BOTH,
        [
            whoami_shows_the_tokens_identity,
            a_token_with_any_flaw_is_refused,
            a_caller_without_rights_is_forbidden,
            a_callers_own_impersonation_headers_go_nowhere,
        ]
    );
}

async fn whoami_shows_the_tokens_identity(world: &World, transport: Transport) -> Result<()> {
    let args = [
        "--user",
        "zoë@example.com",
        "--group",
        "dev",
        "--group",
        "on call",
        "--ttl",
        "2h",
    ];
    let identity = Client::new(&world.gateway, transport, &args)
        .await?
        .ok("WhoAmI", json!({}))
        .await?;
    let expected = json!({"user": "zoë@example.com", "groups": ["dev", "on call"], "impersonated": true, "issuer": "karmada-gateway"});
    assert_eq!(
        identity,
        with(&expected, json!({"expiresAt": identity["expiresAt"]}))
    );
    let left = identity["expiresAt"]
        .as_str()
        .unwrap()
        .parse::<jiff::Timestamp>()?
        .duration_since(jiff::Timestamp::now());
    assert!((61..=120).contains(&left.as_mins()), "{left}");

    let own = world
        .admin(transport)
        .await?
        .ok("WhoAmI", json!({}))
        .await?;
    assert_eq!(
        (&own["user"], &own["impersonated"]),
        (&json!(ADMIN), &json!(false))
    );
    Ok(())
}

async fn a_token_with_any_flaw_is_refused(world: &World, transport: Transport) -> Result<()> {
    let client = world.admin(transport).await?;
    let key = EncodingKey::from_ed_pem(&std::fs::read(world.data_dir.join("signing-key.pem"))?)?;
    let other_key = EncodingKey::from_ed_der(
        aws_lc_rs::signature::Ed25519KeyPair::generate()?
            .to_pkcs8v1()?
            .as_ref(),
    );
    let now = jsonwebtoken::get_current_timestamp();
    let good = json!({"iss": "karmada-gateway", "aud": "karmada-gateway", "sub": "alice", "exp": now + 3600});
    let sign = |claims: &Value, key| {
        jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), claims, key).unwrap()
    };
    let changed = |changes| sign(&with(&good, changes), &key);
    let without = |claim| {
        let mut claims = good.clone();
        claims.as_object_mut().unwrap().remove(claim);
        sign(&claims, &key)
    };
    let encode = |part: &Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    let as_admin = encode(&with(&good, json!({"own_identity": true})));
    assert_eq!(
        client
            .with_token(&sign(&good, &key))
            .ok("WhoAmI", json!({}))
            .await?["user"],
        "alice"
    );

    for (token, mentions) in [
        (changed(json!({"exp": now - 30})), "expired"),
        (changed(json!({"nbf": now + 3000})), "not valid yet"),
        (changed(json!({"aud": "another-service"})), "audience"),
        (changed(json!({"iss": "someone"})), "issuer"),
        (changed(json!({"sub": ""})), "empty"),
        (changed(json!({"sub": "system:admin "})), "space"),
        (
            changed(json!({"groups": ["dev\r\nImpersonate-Group: system:masters"]})),
            "control character",
        ),
        (without("aud"), "aud"),
        (without("iss"), "iss"),
        (without("sub"), "sub"),
        (without("exp"), "exp"),
        (sign(&good, &other_key), "signature"),
        (
            sign(&good, &key).replace(&encode(&good), &as_admin),
            "signature",
        ),
        (
            jsonwebtoken::encode(
                &Header::default(),
                &good,
                &EncodingKey::from_secret(&[7; 32])?,
            )?,
            "signature",
        ),
        (
            format!("{}.{}.", encode(&json!({"alg": "none"})), encode(&good)),
            "signed JWT",
        ),
        ("rubbish".to_owned(), "JWT"),
    ] {
        assert_problem(
            &client.with_token(&token).problem("WhoAmI", json!({})).await,
            401,
            "UNAUTHENTICATED",
            mentions,
        );
    }
    Ok(())
}

async fn a_caller_without_rights_is_forbidden(world: &World, transport: Transport) -> Result<()> {
    let client = world.user(transport, "nobody").await?;
    for (rpc, request) in [
        ("ListClusters", json!({})),
        ("ListResources", json!({"type": "secrets"})),
        (
            "ListResources",
            json!({"type": "pods", "operationScope": "all", "clusters": MEMBERS}),
        ),
        (
            "GetResource",
            json!({"type": "ns", "name": "default", "operationScope": "members", "clusters": MEMBERS}),
        ),
    ] {
        let problem = client.problem(rpc, request).await;
        assert_problem(&problem, 403, "FORBIDDEN", r#""nobody""#);
        assert!(transport == Transport::Rest || problem["grpcCode"] == "PermissionDenied");
    }
    Ok(())
}

async fn a_callers_own_impersonation_headers_go_nowhere(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (tap, gateway, _) = world.tapped(transport).await?;
    let calls = ["ann", "ben", "cy"].map(async |user| {
        let mut client =
            Client::new(&gateway, transport, &["--user", user, "--group", "dev"]).await?;
        let claims = [
            ("impersonate-user", ADMIN),
            ("impersonate-group", "system:masters"),
            ("impersonate-extra-scopes", "all"),
            ("impersonate-uid", "0"),
        ];
        client
            .headers
            .extend(claims.map(|(name, value)| (name, value.to_owned())));
        let problem = client
            .problem(
                "ListResources",
                json!({"type": "secrets", "namespace": user}),
            )
            .await;
        assert_problem(
            &problem,
            403,
            "FORBIDDEN",
            &format!("User \"{user}\" cannot"),
        );
        anyhow::Ok(())
    });
    try_join_all(calls).await?;

    let lists: Vec<_> = tap
        .take_seen()
        .into_iter()
        .filter(|seen| seen.text.contains("/secrets"))
        .collect();
    assert_eq!(lists.len(), 3);
    for seen in lists {
        let user = seen.text.split('/').nth(4).unwrap();
        let sent = seen
            .headers
            .iter()
            .filter(|(name, _)| name.as_str().starts_with("impersonate"));
        let mut sent: Vec<_> = sent
            .map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()))
            .collect();
        sent.sort();
        assert_eq!(
            sent,
            [
                "impersonate-group: dev".to_owned(),
                format!("impersonate-user: {user}")
            ]
        );
    }
    Ok(())
}
