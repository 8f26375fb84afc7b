# The spec of the ValidatingAdmissionPolicy that keeps an operator within her namespace.
#
# Karmada follows a binding to any template, and writes whatever an override makes of one with its own full rights.
matchConstraints:
  resourceRules:
    - {apiGroups: [work.karmada.io], apiVersions: ["*"], operations: [UPDATE], resources: [resourcebindings]}
    - {apiGroups: [policy.karmada.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [overridepolicies]}
variables:
  - name: overriders
    expression: >-
      object.spec.?overrideRules.orValue([]).map(rule, rule.?overriders.orValue({})) + [object.spec.?overriders.orValue({})]
validations:
  - expression: >-
      request.resource.resource != 'resourcebindings' || object.spec.resource.?namespace == oldObject.spec.resource.?namespace
    message: a binding cannot be pointed at another namespace
  - expression: >-
      variables.overriders.all(it,
        (it.?plaintext.orValue([]).map(patch, patch.path)
          + it.?fieldOverrider.orValue([]).map(field, field.fieldPath)
          + it.?imageOverrider.orValue([]).filter(image, has(image.predicate)).map(image, image.predicate.path)
        ).all(path, path.matches('^/[^/]') && !path.matches('^/((apiVersion|kind|roleRef|rules)(/.*)?|metadata(/name|/namespace)?/*)$')))
    message: in a team's namespace, an override cannot change an object's type, name or namespace, a Role's rules or a RoleBinding's role
