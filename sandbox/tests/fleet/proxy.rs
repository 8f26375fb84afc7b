//! The cluster proxy, and aliases behind it.

use std::fs;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use karmada_gateway_sandbox::{ApiError, Cluster, ports, wait};
use reqwest::{Certificate, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::{has_condition, on_fleet, when};

const CLUSTERS: &str = "/apis/cluster.karmada.io/v1alpha1/clusters";

const ALICE_MAY_USE_THE_PROXY: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: alice}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-proxy-admin}
subjects: [{kind: User, name: alice}, {kind: Group, name: dev}]
";

/// Asks member1, through the proxy, who it takes the caller for.
async fn review_as(plane: &Cluster, user: &str, group: &str) -> Result<(StatusCode, Value)> {
    let config: Value = serde_json::from_slice(&fs::read(plane.kubeconfig())?)?;
    let ca = BASE64_STANDARD.decode(
        config["clusters"][0]["cluster"]["certificate-authority-data"]
            .as_str()
            .unwrap(),
    )?;
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([Certificate::from_pem(&ca)?])
        .build()?;
    let response = client
        .post(format!(
            "{}{CLUSTERS}/member1/proxy/apis/authentication.k8s.io/v1/selfsubjectreviews",
            plane.server()
        ))
        .bearer_auth(config["users"][0]["user"]["token"].as_str().unwrap())
        .header("Impersonate-User", user)
        .header("Impersonate-Group", group)
        .json(&json!({}))
        .send()
        .await?;
    Ok((response.status(), response.json().await?))
}

async fn refusal(plane: &Cluster, path: &str) -> Result<(u16, String)> {
    let error = plane
        .get(&format!("{CLUSTERS}/{path}"))
        .await
        .unwrap_err()
        .downcast::<ApiError>()?;
    Ok((error.status.as_u16(), error.message))
}

#[test]
fn the_user_and_every_group_must_be_bound_to_the_proxy() -> Result<()> {
    on_fleet(async |_, plane, _| {
        assert_eq!(
            review_as(plane, "alice", "dev").await?.0,
            StatusCode::FORBIDDEN
        );
        plane.apply(ALICE_MAY_USE_THE_PROXY).await?;
        let review = wait::until("alice to be let through", || async {
            let (status, review) = review_as(plane, "alice", "dev").await?;
            Ok(status.is_success().then_some(review))
        });
        let seen = review.await?["status"]["userInfo"].take();
        assert_eq!(
            seen,
            json!({"username": "alice", "groups": ["dev", "system:authenticated"]})
        );
        for (user, group, resource) in [("bob", "dev", "users"), ("alice", "ops", "groups")] {
            let (status, body) = review_as(plane, user, group).await?;
            assert_eq!(status, StatusCode::FORBIDDEN);
            assert!(
                body["message"]
                    .as_str()
                    .unwrap()
                    .contains(&format!("cannot impersonate resource {resource:?}")),
                "{body}"
            );
        }
        Ok(())
    })
}

#[test]
fn queries_pass_through_except_a_dry_run() -> Result<()> {
    on_fleet(async |_, plane, _| {
        let page = plane
            .get(&format!(
                "{CLUSTERS}/member1/proxy/api/v1/namespaces?limit=2"
            ))
            .await?;
        assert_eq!(page["items"].as_array().unwrap().len(), 2);
        let refused = refusal(plane, "member1/proxy/api/v1/namespaces?dryRun=All").await?;
        assert_eq!(refused, (400, "dryRun is not supported".to_owned()));
        Ok(())
    })
}

#[test]
fn a_member_that_refuses_connections_is_a_500_and_gets_tainted() -> Result<()> {
    on_fleet(async |fleet, plane, _| {
        let address = format!("127.0.0.1:{}", ports::reserve()?);
        fleet
            .add_alias("closed", &format!("https://{address}"))
            .await?;
        let message = format!("dial tcp {address}: connect: connection refused");
        assert_eq!(refusal(plane, "closed/proxy/api").await?, (500, message));
        when(plane, &format!("{CLUSTERS}/closed"), |cluster| {
            has_condition(cluster, "Ready", "False")
                && cluster["spec"]["taints"][0]["key"] == "cluster.karmada.io/not-ready"
        })
        .await?;
        fleet.remove_alias("closed").await?;
        assert_eq!(refusal(plane, "closed/proxy/api").await?.0, 404);
        Ok(())
    })
}

#[test]
fn a_hung_alias_can_be_removed() -> Result<()> {
    on_fleet(async |fleet, plane, _| {
        let silent = TcpListener::bind("127.0.0.1:0").await?;
        fleet
            .add_alias("hung", &format!("https://{}", silent.local_addr()?))
            .await?;
        let _probe = silent.accept().await?;
        fleet.remove_alias("hung").await?;
        assert_eq!(refusal(plane, "hung").await?.0, 404);
        Ok(())
    })
}

#[test]
fn a_working_alias_leaves_its_member_as_it_was() -> Result<()> {
    on_fleet(async |fleet, plane, member| {
        let binding = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/karmada-impersonator";
        let before = member.get(binding).await?;
        fleet.add_alias("twin", member.server()).await?;
        when(plane, &format!("{CLUSTERS}/twin"), |cluster| {
            has_condition(cluster, "Ready", "True")
        })
        .await?;
        assert_eq!(
            plane
                .get(&format!("{CLUSTERS}/twin/proxy{binding}"))
                .await?,
            before
        );
        fleet.remove_alias("twin").await?;
        assert_eq!(member.get(binding).await?, before);
        Ok(())
    })
}
