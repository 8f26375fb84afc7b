//! Serving TLS.

use std::fs;

use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            a_new_certificate_is_served_without_a_restart,
            a_faulty_certificate_stops_the_start_and_is_named,
            a_certificate_of_version_1_is_named_as_such_wherever_it_is_given
        ]
    );
}

fn certificate() -> Result<(String, String)> {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    Ok((made.cert.pem(), made.signing_key.serialize_pem()))
}

async fn a_new_certificate_is_served_without_a_restart(world: &World) -> Result<()> {
    let (folder, mut home) = (tempfile::tempdir()?, world.home(Database::Sqlite).await?);
    let (chain, key) = (folder.path().join("tls.crt"), folder.path().join("tls.key"));
    let (first, second) = (certificate()?, certificate()?);
    fs::write(&chain, &first.0).and(fs::write(&key, &first.1))?;
    home.args.extend([
        format!("--tls-cert={}", chain.display()),
        format!("--tls-key={}", key.display()),
    ]);
    let gateway = home.start(world.plane().kubeconfig()).await?;
    let version_trusting = async |authority: &str| {
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([reqwest::Certificate::from_pem(authority.as_bytes())?]);
        let request = http.build()?.get(format!("{}/v1/whoami", gateway.url()));
        anyhow::Ok(
            request
                .bearer_auth(gateway.token(&[])?)
                .send()
                .await?
                .error_for_status()?
                .version(),
        )
    };
    let _silent =
        tokio::net::TcpStream::connect(gateway.url().trim_start_matches("https://")).await?;
    assert_eq!(version_trusting(&first.0).await?, http::Version::HTTP_2);

    // Halfway through a rotation, the pair does not match.
    fs::write(&chain, &second.0)?;
    wait::until("a complaint", || async {
        Ok(fs::read_to_string(gateway.log())?
            .contains("is not the key of")
            .then_some(()))
    })
    .await?;
    version_trusting(&first.0).await?;
    fs::write(&key, &second.1)?;
    wait::until("the new certificate", || async {
        version_trusting(&second.0).await.map(Some)
    })
    .await?;
    assert!(version_trusting(&first.0).await.is_err());
    Ok(())
}

async fn a_faulty_certificate_stops_the_start_and_is_named(world: &World) -> Result<()> {
    let (folder, pair) = (tempfile::tempdir()?, certificate()?);
    let flag =
        |name: &str, file: &str| format!("--tls-{name}={}", folder.path().join(file).display());
    fs::write(folder.path().join("crt"), pair.0)
        .and(fs::write(folder.path().join("key"), pair.1))?;
    for (flags, complaint) in [
        (vec![flag("cert", "crt")], "go together"),
        (
            vec![flag("cert", "gone"), flag("key", "key")],
            "cannot read the certificate",
        ),
        (
            vec![flag("cert", "key"), flag("key", "key")],
            "holds no PEM certificate",
        ),
        (
            vec![flag("cert", "crt"), flag("key", "crt")],
            "holds no unencrypted PEM private key",
        ),
    ] {
        let flags = Vec::from_iter(flags.iter().map(String::as_str));
        assert_mentions(&world.complaint_about(&flags).await, complaint);
    }
    Ok(())
}

async fn a_certificate_of_version_1_is_named_as_such_wherever_it_is_given(
    world: &World,
) -> Result<()> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    const VERSION_3: [u8; 5] = [0xa0, 3, 2, 1, 2];
    let (newer, key) = certificate()?;
    let mut der = pem::parse(newer)?.into_contents();
    let field = der.windows(5).position(|bytes| bytes == VERSION_3).unwrap();
    der[field + 4] = 0;
    let older = pem::encode(&pem::Pem::new("CERTIFICATE", der));

    let flags = [("cert", &older), ("key", &key)]
        .map(|(flag, content)| format!("--tls-{flag}={}", world.file(content).unwrap().display()));
    assert_mentions(
        &world.complaint_about(&[&flags[0], &flags[1]]).await,
        "X.509 version 1",
    );
    let kubeconfig = world.kubeconfig_as(json!({"client-certificate-data": BASE64_STANDARD.encode(older), "client-key-data": BASE64_STANDARD.encode(key)}))?;
    let started = world
        .home(Database::Sqlite)
        .await?
        .start(&world.file(&kubeconfig)?)
        .await;
    assert_mentions(&format!("{:#}", started.err().unwrap()), "X.509 version 1");
    let refusal = world
        .admin(Transport::Rest)
        .await?
        .problem(
            "JoinCluster",
            json!({"name": "older", "kubeconfig": kubeconfig}),
        )
        .await;
    assert_problem(&refusal, 400, "INVALID_ARGUMENT", "X.509 version 1");
    Ok(())
}
