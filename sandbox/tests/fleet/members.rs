//! Workloads on a member, whose node runs no containers.

use anyhow::Result;

use crate::{on_fleet, when};

const DATABASE: &str = "
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /srv/disk}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 1
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      initContainers: [{name: prepare, image: 'prepare:1'}]
      containers: [{name: db, image: 'db:1'}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
";

#[test]
fn a_stateful_set_gets_its_volume_and_replaces_a_deleted_pod() -> Result<()> {
    on_fleet(async |_, _, member| {
        member.apply(DATABASE).await?;
        let set = "/apis/apps/v1/namespaces/default/statefulsets/db";
        when(member, set, |set| set["status"]["availableReplicas"] == 1).await?;
        let claim = "/api/v1/namespaces/default/persistentvolumeclaims/data-db-0";
        let claim = when(member, claim, |claim| claim["status"]["phase"] == "Bound").await?;
        assert_eq!(claim["spec"]["volumeName"], "disk");

        let pod = "/api/v1/namespaces/default/pods/db-0";
        let uid = member.get(pod).await?["metadata"]["uid"].take();
        member.delete(pod).await?;
        when(member, pod, |pod| {
            pod["metadata"]["uid"] != uid && pod["status"]["phase"] == "Running"
        })
        .await?;
        Ok(())
    })
}
