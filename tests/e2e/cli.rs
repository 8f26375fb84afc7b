//! The command line, and how `serve` fails.

use std::net::TcpListener;
use std::process::Command;

use karmada_gateway_sandbox::{Process, ports};

use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            a_wrong_setting_ends_serve_with_one_clear_line,
            flags_beat_variables_which_beat_the_file,
            token_prints_a_jwt_and_nothing_else
        ]
    );
}

fn gateway(args: &[&str]) -> Command {
    let mut command = Command::new(&*BINARY);
    command.env_clear().args(args);
    command
}

async fn a_wrong_setting_ends_serve_with_one_clear_line(world: &World) -> Result<()> {
    let dir = tempfile::tempdir()?;
    let good = std::fs::read_to_string(world.plane().kubeconfig())?;
    let file = |name: &str, text: String| {
        std::fs::write(dir.path().join(name), text).unwrap();
        dir.path().join(name).display().to_string()
    };
    let with_user = |name, user| {
        let mut config: Value = serde_saphyr::from_str(&good).unwrap();
        config["users"][0]["user"] = user;
        file(name, config.to_string())
    };
    let occupied = world.home(Database::Sqlite).await?;
    let _occupier = occupied.start(world.plane().kubeconfig()).await?;
    let occupant = TcpListener::bind("127.0.0.1:0")?;
    let (taken, closed) = (
        occupant.local_addr()?.to_string(),
        format!("127.0.0.1:{}", ports::reserve()?),
    );
    for (flag, value, mentions) in [
        (
            "--kubeconfig",
            dir.path().join("absent").display().to_string(),
            "absent",
        ),
        (
            "--kubeconfig",
            file("broken", "users:\n- {token: hunter2".into()),
            "not a valid kubeconfig",
        ),
        (
            "--kubeconfig",
            file(
                "closed",
                good.replace(world.plane().server(), &format!("https://{closed}")),
            ),
            "Connection refused",
        ),
        (
            "--kubeconfig",
            with_user("rejected", json!({"token": "hunter2"})),
            "rejects the credential",
        ),
        (
            "--kubeconfig",
            with_user("masked", json!({"token": "hunter2", "as": "root"})),
            "`as`",
        ),
        (
            "--kubeconfig",
            world.member("member1").kubeconfig().display().to_string(),
            "not a Karmada control plane",
        ),
        (
            "--context",
            "elsewhere".to_owned(),
            r#"no context "elsewhere""#,
        ),
        (
            "--database-url",
            format!("postgres://gateway:hunter2@{closed}/jobs"),
            "Connection refused",
        ),
        (
            "--database-url",
            "postgres://gateway:hunter2@127.0.0.1:port/jobs".to_owned(),
            "port",
        ),
        (
            "--database-url",
            format!("postgres://gateway@{closed}/jobs?password=a@hunter2&pasword=hunter2"),
            "Connection refused",
        ),
        (
            "--data-dir",
            occupied.dir.display().to_string(),
            "another gateway is using",
        ),
        (
            "--database-url",
            format!("mysql://gateway:hunter2@{closed}/jobs"),
            "postgres://",
        ),
        (
            "--listen",
            taken.clone(),
            &format!("cannot listen on {taken}: Address already in use"),
        ),
        ("--config", file("typo.toml", "lissen = 1".into()), "lissen"),
    ] {
        let mut serve = gateway(&["serve", flag, &value]);
        serve
            .env("KARMADA_GATEWAY_DATA_DIR", dir.path())
            .env("KARMADA_GATEWAY_LISTEN", "127.0.0.1:0")
            .env("KARMADA_GATEWAY_LOG", "warn,kube_client=off")
            .env("KARMADA_GATEWAY_CONTEXT", "")
            .env(
                "KUBECONFIG",
                format!("absent:{}", world.plane().kubeconfig().display()),
            );
        let output = tokio::process::Command::from(serve)
            .kill_on_drop(true)
            .output()
            .await?;
        let complaint = String::from_utf8(output.stderr)?;
        assert_eq!(
            (
                output.status.code(),
                complaint.lines().count(),
                output.stdout.len()
            ),
            (Some(1), 1, 0),
            "{complaint}"
        );
        assert!(
            complaint.contains(mentions) && !complaint.contains("hunter2"),
            "{mentions:?}: {complaint}"
        );
    }
    Ok(())
}

async fn flags_beat_variables_which_beat_the_file(world: &World) -> Result<()> {
    let dir = tempfile::tempdir()?;
    let (config, log) = (dir.path().join("gateway.toml"), dir.path().join("log"));
    let settings = format!(
        "kubeconfig = {:?}\ndata-dir = {:?}\nlisten = \"wrong\"\n",
        world.plane().kubeconfig(),
        dir.path().join("from-file")
    );
    std::fs::write(&config, settings)?;
    let mut serve = gateway(&[
        "serve",
        "--config",
        config.to_str().unwrap(),
        "--listen",
        "127.0.0.1:0",
    ]);
    serve
        .env("KARMADA_GATEWAY_LISTEN", "also wrong")
        .env("KARMADA_GATEWAY_DATA_DIR", dir.path().join("from-variable"));

    let _server = Process::spawn("karmada-gateway", serve, &log)?;
    let said = wait::until("a line", || async {
        Ok(Some(std::fs::read_to_string(&log)?).filter(|said| said.ends_with('\n')))
    })
    .await?;
    assert!(said.starts_with("listening on http://127.0.0.1:"), "{said}");
    assert!(
        dir.path().join("from-variable/gateway.db").exists()
            && !dir.path().join("from-file").exists()
    );
    Ok(())
}

async fn token_prints_a_jwt_and_nothing_else(_: &World) -> Result<()> {
    let home = tempfile::tempdir()?;
    let output = gateway(&["token"]).env("HOME", home.path()).output()?;
    let printed = String::from_utf8(output.stdout)?;
    assert_eq!(
        (
            printed.lines().count(),
            printed.split('.').count(),
            output.stderr.len()
        ),
        (1, 3, 0),
        "{printed}"
    );
    assert!(
        home.path()
            .join(".local/share/karmada-gateway/signing-key.pem")
            .exists()
    );

    for (args, mentions) in [
        (["--group", "dev"], "--user"),
        (["--user", ""], "empty"),
        (["--ttl", "soon"], "soon"),
    ] {
        let output = gateway(&["token"])
            .args(args)
            .env("HOME", home.path())
            .output()?;
        assert!(
            !output.status.success()
                && output.stdout.is_empty()
                && String::from_utf8(output.stderr)?.contains(mentions),
            "{args:?}"
        );
    }
    Ok(())
}
