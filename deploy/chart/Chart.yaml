apiVersion: v2
name: karmada-gateway
description: A REST and gRPC gateway in front of a Karmada control plane
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
