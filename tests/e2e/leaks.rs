//! After the whole suite: no Secret value is in any gateway's database or log.

use std::fs;

use crate::support::*;

pub fn register(suite: &mut Suite) {
    suite.phase = Phase::Closing;
    tests!(suite, [no_secret_value_was_stored_or_logged]);
}

async fn no_secret_value_was_stored_or_logged(world: &World) -> Result<()> {
    // So that there is something to find, even if this test is run alone.
    let app = App::web(world).await?;
    let job = world
        .admin(Transport::Rest)
        .await?
        .run("CreateMigration", app.request(&["secret/login"]))
        .await?;

    let mut kept = vec![("PostgreSQL".to_owned(), world.postgres.dump().await?)];
    assert_mentions(&kept[0].1, job["id"].as_str().unwrap());
    for home in fs::read_dir(world.fleet.dir())?
        .flatten()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("gateway"))
    {
        for file in fs::read_dir(home.path())?.flatten() {
            kept.push((
                file.path().display().to_string(),
                String::from_utf8_lossy(&fs::read(file.path())?).into_owned(),
            ));
        }
    }
    assert!(kept.iter().any(|(name, _)| name.ends_with(".log")));
    let kubeconfig: Value =
        serde_saphyr::from_str(&fs::read_to_string(world.member("member1").kubeconfig())?)?;
    let token = kubeconfig["users"][0]["user"]["token"].as_str().unwrap();
    for (name, content) in kept {
        assert!(
            !content.contains(token),
            "{name} holds a kubeconfig's token"
        );
        assert!(
            !PASSWORD
                .iter()
                .chain(&OTHER_PASSWORD)
                .any(|value| content.contains(value)),
            "{name} holds a Secret's value"
        );
    }
    Ok(())
}
