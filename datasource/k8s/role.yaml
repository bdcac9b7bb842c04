# The least rights that Sluice needs on one ConfigMap. Replace orders-rules with the
# ConfigMap's name and orders with the pods' service account, then run:
#
#   kubectl apply --namespace NAMESPACE --filename role.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: orders-rules-reader
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [orders-rules]
    verbs: [get, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: orders-rules-reader
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: orders-rules-reader
subjects:
  - kind: ServiceAccount
    name: orders
---
# Bind this one to whoever runs "sluice push". It can't create the ConfigMap,
# because Kubernetes can't limit "create" to one name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: orders-rules-publisher
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [orders-rules]
    verbs: [get, patch]
