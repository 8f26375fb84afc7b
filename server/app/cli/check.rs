//! `check`: the diagnosis, with no server. It changes nothing, so it can run beside one.

use std::process::ExitCode;

use karmada_gateway_proto::v1::{DiagnoseRequest, Diagnosis, Role};
use model::CONTROL_PLANE;

use super::rbac::{RoleName, label};
use crate::api;
use crate::app::serve;
use crate::app::settings::Settings;
use crate::auth::{Authenticator, Caller};
use crate::base::error::one_line;
use crate::queries::diagnostics::Findings;
use crate::store::Store;

#[derive(clap::Args)]
pub struct CheckArgs {
    /// Also try this user's way to the members
    #[arg(long)]
    user: Option<String>,

    /// A group of that user; repeat for more
    #[arg(long = "group", requires = "user", value_name = "GROUP")]
    groups: Vec<String>,

    /// Pass only if that user can do all the work of this role
    #[arg(long, requires = "user")]
    role: Option<RoleName>,

    /// The namespace of that role [default: the whole fleet]
    #[arg(long, short, requires = "role", value_parser = label)]
    namespace: Option<String>,

    /// A further type that the role covers; repeat for more
    #[arg(long = "resource", requires = "role", value_name = "TYPE")]
    resources: Vec<String>,

    /// Test only these members [default: all]
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    clusters: Vec<String>,

    #[command(flatten)]
    pub settings: Settings,
}

pub fn run(args: &CheckArgs) -> anyhow::Result<ExitCode> {
    let diagnosis = tokio::runtime::Runtime::new()?.block_on(diagnose(args))?;
    super::print(api::diagnosis_as_text(&diagnosis).trim_end())?;
    Ok(if diagnosis.ok {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

async fn diagnose(
    CheckArgs {
        user,
        groups,
        role,
        namespace,
        resources,
        clusters,
        settings,
    }: &CheckArgs,
) -> anyhow::Result<Diagnosis> {
    let mut found = Findings::default();
    let explain = |error: anyhow::Error| one_line(error.as_ref());
    let database = match settings.database_url() {
        Some(url) => Store::check_postgres(&url)
            .await
            .map(|()| "PostgreSQL answers".to_owned()),
        None => settings.data_dir().map(|dir| {
            format!(
                "there is no database URL, so SQLite is kept in {}",
                dir.display()
            )
        }),
    };
    found.require("database", "", database.map_err(explain));

    if !settings.webhooks.is_empty() {
        let usable = settings
            .notifications()
            .map(|_| "their settings are valid; nothing was sent".to_owned());
        found.require("webhooks", "", usable.map_err(explain));
    }

    let fleet = serve::connect(settings).await;
    let own = fleet
        .as_ref()
        .map(|fleet| fleet.own_identity().clone())
        .unwrap_or_default();
    let authenticator = async { Authenticator::new(None, &settings.issuers()?, own.clone()).await };
    match authenticator.await {
        Ok(authenticator) => found.add_issuers(&authenticator).await,
        Err(error) => found.require("issuer", "", Err(explain(error))),
    }
    let caller = user.clone().map_or(own, |user| Caller {
        user,
        groups: groups.clone(),
        impersonated: true,
    });
    let request = DiagnoseRequest {
        clusters: clusters.clone(),
        timeout: None,
        role: role.map(Role::from).unwrap_or_default().into(),
        namespace: namespace.clone().unwrap_or_default(),
        resources: resources.clone(),
    };
    match fleet {
        Ok(fleet) => {
            // Whoever runs this holds the gateway's kubeconfig, and so may know every member.
            found
                .add_fleet(
                    &fleet,
                    &settings.cache(),
                    (&caller, fleet.own_identity()),
                    &request,
                )
                .await?
        }
        Err(error) => found.require("control plane", CONTROL_PLANE, Err(explain(error))),
    }
    Ok(found.into_diagnosis()?)
}
