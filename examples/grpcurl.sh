#!/bin/sh
# Reads the fleet over gRPC. grpcurl learns the methods by reflection.
# usage: GATEWAY=http://127.0.0.1:8080 TOKEN=... grpcurl.sh
set -eu

call() {
  method=karmada.gateway.v1.$1
  shift
  case $GATEWAY in http://*) set -- -plaintext "$@" ;; esac
  grpcurl -H "Authorization: Bearer $TOKEN" "$@" "${GATEWAY#*://}" "$method"
}

call IdentityService/WhoAmI
call ClusterService/ListClusters
call ResourceService/StreamResources -d '{"type": "nodes", "operationScope": "OPERATION_SCOPE_MEMBERS"}'
call TopService/TopNodes -d '{"operationScope": "OPERATION_SCOPE_MEMBERS"}'
