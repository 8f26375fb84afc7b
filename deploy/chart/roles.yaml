# The rights of each role. Both this chart and `karmada-gateway rbac` are made from this list, and `check` tests it.
#
#   roles   who gets the rule
#   in      where: on the control plane (karmada), or in each member
#   only    namespace or fleet, for a rule that a role gets only with a namespace, or only without
#   custom  the types that are added with --resource get these verbs too
#
# The rule on clusters/proxy is granted cluster-wide even with a namespace. A member's own RBAC decides what passes.

# The gateway's own identity.
- {roles: [gateway], in: [karmada], apiGroups: [""], resources: [users, groups, serviceaccounts], verbs: [impersonate]}
- {roles: [gateway], in: [karmada], apiGroups: [cluster.karmada.io], resources: [clusters], verbs: [list, watch]}
- roles: [gateway]
  in: [karmada]
  apiGroups: [policy.karmada.io]
  resources: [propagationpolicies, clusterpropagationpolicies, overridepolicies, clusteroverridepolicies, clustertaintpolicies]
  verbs: [get, list, watch]
- roles: [gateway]
  in: [karmada]
  apiGroups: [config.karmada.io]
  resources: [resourceinterpretercustomizations, resourceinterpreterwebhookconfigurations]
  verbs: [get, list]
- {roles: [gateway], in: [karmada], apiGroups: [work.karmada.io], resources: [resourcebindings, clusterresourcebindings], verbs: [get, list, watch]}
- {roles: [gateway], in: [karmada], apiGroups: [work.karmada.io], resources: [works], verbs: [get, list, watch, patch, delete]}

# The templates that it looks over for /v1/health.
- {roles: [gateway], in: [karmada], apiGroups: [""], resources: [configmaps, services], verbs: [get, list, watch]}
- {roles: [gateway], in: [karmada], apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: [get, list, watch]}
- {roles: [gateway], in: [karmada], apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get, list, watch]}
- {roles: [gateway], in: [karmada], apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [get, list, watch]}

# The way to the members. Exec and access reviews are posted, and a lost edit is put back with an update.
- {roles: [viewer], in: [karmada], apiGroups: [cluster.karmada.io], resources: [clusters/proxy], verbs: [get]}
- {roles: [operator], in: [karmada], apiGroups: [cluster.karmada.io], resources: [clusters/proxy], verbs: [get, create, update]}
- {roles: [admin], in: [karmada], apiGroups: [cluster.karmada.io], resources: [clusters/proxy], verbs: [get, create, update, patch, delete]}

# Reading. A viewer gets neither Secrets nor override policies, which hold each cluster's own values of a Secret.
- roles: &everyone [viewer, operator, admin]
  in: &both [karmada, member]
  apiGroups: [""]
  resources: [configmaps, endpoints, events, limitranges, persistentvolumeclaims, pods, resourcequotas, serviceaccounts, services]
  verbs: &read [get, list, watch]
  custom: true
- {roles: *everyone, in: *both, apiGroups: [""], resources: [namespaces], verbs: [get]}
- {roles: *everyone, in: *both, apiGroups: [apps], resources: [controllerrevisions, daemonsets, deployments, replicasets, statefulsets], verbs: *read}
- {roles: *everyone, in: *both, apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: *read}
- {roles: *everyone, in: *both, apiGroups: [batch], resources: [cronjobs, jobs], verbs: *read}
- {roles: *everyone, in: *both, apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: *read}
- {roles: *everyone, in: *both, apiGroups: [metrics.k8s.io], resources: [pods], verbs: [get, list]}
- {roles: *everyone, in: *both, apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: *read}
- {roles: *everyone, in: *both, apiGroups: [policy], resources: [poddisruptionbudgets], verbs: *read}
- {roles: *everyone, in: *both, apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings, roles], verbs: *read}
- {roles: *everyone, in: [member], apiGroups: [""], resources: [pods/log], verbs: [get]}
- {roles: *everyone, in: [karmada], apiGroups: [policy.karmada.io], resources: [propagationpolicies], verbs: *read}
- {roles: *everyone, in: [karmada], apiGroups: [work.karmada.io], resources: [resourcebindings], verbs: *read}
- {roles: *everyone, in: [karmada], apiGroups: [gateway.karmada.io], resources: [jobs], verbs: [get, list]}

# Reading the fleet itself.
- {roles: *everyone, in: *both, only: fleet, apiGroups: [""], resources: [namespaces, nodes], verbs: *read}
- {roles: *everyone, in: *both, only: fleet, apiGroups: [metrics.k8s.io], resources: [nodes], verbs: [get, list]}
- {roles: *everyone, in: [member], only: fleet, apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: *read}
- {roles: *everyone, in: [karmada], only: fleet, apiGroups: [cluster.karmada.io], resources: [clusters], verbs: *read}
- {roles: *everyone, in: [karmada], only: fleet, apiGroups: [policy.karmada.io], resources: [clusterpropagationpolicies, clustertaintpolicies], verbs: *read}
- {roles: *everyone, in: [karmada], only: fleet, apiGroups: [work.karmada.io], resources: [clusterresourcebindings], verbs: *read}

# Operating. A migration or an export of a whole namespace looks at every type there.
- {roles: [operator], in: *both, only: namespace, apiGroups: ["*"], resources: ["*"], verbs: *read}
- {roles: &writers [operator, admin], in: *both, apiGroups: [""], resources: [secrets], verbs: *read}
- roles: *writers
  in: [karmada]
  apiGroups: [""]
  resources: &core [configmaps, endpoints, persistentvolumeclaims, pods, secrets, serviceaccounts, services]
  verbs: &write [create, update, patch, delete]
  custom: true
- {roles: *writers, in: [karmada], apiGroups: [apps], resources: &apps [daemonsets, deployments, replicasets, statefulsets], verbs: *write}
- {roles: *writers, in: [karmada], apiGroups: [apps], resources: [deployments/scale, replicasets/scale, statefulsets/scale], verbs: [get, update, patch]}
- {roles: *writers, in: [karmada], apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: *write}
- {roles: *writers, in: [karmada], apiGroups: [batch], resources: [cronjobs, jobs], verbs: *write}
- {roles: *writers, in: [karmada], apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: *write}
- {roles: *writers, in: [karmada], apiGroups: [policy], resources: [poddisruptionbudgets], verbs: *write}
- {roles: *writers, in: [karmada], apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings, roles], verbs: *write}
- {roles: *writers, in: [karmada], apiGroups: [policy.karmada.io], resources: [overridepolicies], verbs: *read}
- {roles: *writers, in: [karmada], apiGroups: [policy.karmada.io], resources: [overridepolicies, propagationpolicies], verbs: *write}
- {roles: *writers, in: [karmada], apiGroups: [work.karmada.io], resources: [resourcebindings, resourcebindings/status], verbs: [patch]}
- {roles: *writers, in: [karmada], apiGroups: [gateway.karmada.io], resources: [jobs], verbs: [update]}
- {roles: [operator], in: [member], apiGroups: [""], resources: [pods/attach, pods/exec, pods/portforward], verbs: [get, create]}

# Putting back an edit that a rollback has overwritten.
- {roles: [operator], in: [member], apiGroups: [""], resources: *core, verbs: [update], custom: true}
- {roles: [operator], in: [member], apiGroups: [apps], resources: *apps, verbs: [update]}
- {roles: [operator], in: [member], apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [update]}
- {roles: [operator], in: [member], apiGroups: [batch], resources: [cronjobs, jobs], verbs: [update]}
- {roles: [operator], in: [member], apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: [update]}
- {roles: [operator], in: [member], apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [update]}

# Running the fleet. An unjoin takes Karmada's marks off objects of any type in the member.
- {roles: [admin], in: [member], apiGroups: ["*"], resources: ["*"], verbs: &all [get, list, watch, create, update, patch, delete]}
- {roles: [admin], in: [karmada], apiGroups: [""], resources: [limitranges, namespaces, persistentvolumes, resourcequotas], verbs: *all}
- {roles: [admin], in: [karmada], apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: *all}
- {roles: [admin], in: [karmada], apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: *all}
- {roles: [admin], in: [karmada], apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: *all}
- {roles: [admin], in: [karmada], apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings, clusterroles], verbs: *all}
- {roles: [admin], in: *both, apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, roles], verbs: [bind, escalate]}
- {roles: [admin], in: [karmada], apiGroups: [cluster.karmada.io], resources: [clusters], verbs: *write}
- {roles: [admin], in: [karmada], apiGroups: [autoscaling.karmada.io, config.karmada.io, networking.karmada.io, policy.karmada.io], resources: ["*"], verbs: *all}
- {roles: [admin], in: [karmada], apiGroups: [work.karmada.io], resources: [clusterresourcebindings, clusterresourcebindings/status], verbs: [patch]}
- {roles: [admin], in: [karmada], apiGroups: [gateway.karmada.io], resources: [audit], verbs: [list]}
