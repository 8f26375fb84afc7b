//! How the console is served, and its own tests in a browser.

use karmada_gateway_sandbox::programs::{self, repository};
use reqwest::Method;

use crate::issuers::with_real_issuer;
use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            its_files_come_without_a_token_under_a_strict_policy,
            it_may_connect_to_the_issuers_it_signs_in_with
        ]
    );
    suite.phase = Phase::Alone;
    tests!(suite, [it_works_in_a_browser]);
}

async fn its_files_come_without_a_token_under_a_strict_policy(world: &World) -> Result<()> {
    let client = world.admin(Transport::Rest).await?.anonymous();
    let page = client
        .http(Method::GET, "/console")
        .send()
        .await?
        .error_for_status()?;
    assert_eq!(
        (page.url().path(), page.headers()["content-type"].to_str()?),
        ("/console/", "text/html")
    );
    let policy = page.headers()["content-security-policy"].to_str()?;
    assert!(
        policy.contains("default-src 'none'; script-src 'self';")
            && policy.contains("connect-src 'self';"),
        "{policy}"
    );
    let again = client
        .http(Method::GET, "/console/")
        .header("if-none-match", &page.headers()["etag"]);
    assert_eq!(again.send().await?.status(), 304);
    for path in ["/console/absent.js", "/console/..%2FCargo.toml"] {
        assert_problem(
            &client.http(Method::GET, path).send().await?.json().await?,
            404,
            "NO_SUCH_ROUTE",
            "/console/",
        );
    }
    assert_eq!(
        client.text("*/*", "/console/sign-in.json").await?,
        r#"{"issuers":[]}"#
    );
    Ok(())
}

async fn it_may_connect_to_the_issuers_it_signs_in_with(world: &World) -> Result<()> {
    let settings = "[[issuers]]\nissuer = 'http://127.0.0.1:1/realm'\naudiences = ['fleet']\n\
        console = {client-id = 'web', scopes = ['openid', 'fleet'], token-origin = 'https://tokens.example.com/path'}";
    let config = format!("--config={}", world.file(settings)?.display());
    let (_gateway, client) = world.gateway_with(Transport::Rest, &[&config]).await?;
    let offer = client
        .anonymous()
        .http(Method::GET, "/console/sign-in.json")
        .send()
        .await?;
    assert_mentions(
        offer.headers()["content-security-policy"].to_str()?,
        "connect-src 'self' http://127.0.0.1:1 https://tokens.example.com;",
    );
    let expected = json!({"issuer": "http://127.0.0.1:1/realm", "clientId": "web", "scope": "openid fleet", "token": "access", "parameters": {"audience": "fleet"}});
    assert_eq!(offer.json::<Value>().await?, json!({"issuers": [expected]}));
    assert_mentions(
        &world.complaint_about(&["--oidc-client-id=web"]).await,
        "need --oidc-issuer",
    );
    Ok(())
}

async fn it_works_in_a_browser(world: &World) -> Result<()> {
    let (gateway, _) = world
        .gateway_with(Transport::Rest, &["--allow-no-execute"])
        .await?;
    let (_issuer, _, with_oidc) = with_real_issuer(world, "").await?;
    let read = json!([{"apiGroups": ["cluster.karmada.io"], "resources": ["clusters"], "verbs": ["list", "get"]}]);
    world.grant(world.plane(), "oidc:alice", "", read).await?;
    let namespace = world.unique("team");
    let team = Team::new(world, "operator", &namespace).await?;
    let team_token = gateway.token(&["--user", &team.user, "--group", &team.group])?;
    let node = programs::find("node").await?;
    let kubeconfigs = std::env::join_paths(MEMBERS.map(|name| world.member(name).kubeconfig()))?;
    let output = tokio::process::Command::new(programs::find("npm").await?)
        .arg("test")
        .current_dir(repository())
        .env(
            "PATH",
            format!(
                "{}:{}",
                node.parent().unwrap().display(),
                std::env::var("PATH")?
            ),
        )
        .env("CONSOLE_URL", format!("{}/console/", gateway.url()))
        .env("CONSOLE_TOKEN", gateway.token(&[])?)
        .env("CONSOLE_OIDC_URL", format!("{}/console/", with_oidc.url()))
        .env("MEMBER_KUBECONFIGS", kubeconfigs)
        .env("SPARE_KUBECONFIG", world.spare().await?.kubeconfig())
        .env("CONSOLE_TEAM_TOKEN", team_token)
        .env("CONSOLE_TEAM_NAMESPACE", namespace)
        .output()
        .await?;
    anyhow::ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
    Ok(())
}
