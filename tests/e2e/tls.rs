//! Serving TLS.

use std::fs;

use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            a_new_certificate_is_served_without_a_restart,
            a_faulty_certificate_stops_the_start_and_is_named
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
