#!/bin/sh
# Plans a migration, runs it and follows it, over REST.
# usage: GATEWAY=http://127.0.0.1:8080 TOKEN=... curl.sh CLUSTER NAMESPACE LABEL_SELECTOR
set -eu
cluster=$1 namespace=$2 selector=$3

call() {
  curl --silent --show-error --fail-with-body --no-buffer --header "Authorization: Bearer $TOKEN" "$@"
}

# A write takes its simple fields in the query too, where curl can escape them.
migrate() {
  call --request POST --get "$GATEWAY/v1/migrations" --data-urlencode "clusters=$cluster" \
    --data-urlencode "namespace=$namespace" --data-urlencode "labelSelector=$selector" "$@"
}

echo '# The plan'
migrate --data dryRun=true --header 'Accept: application/yaml'

echo '# The job'
job=$(migrate --include | tr -d '\r' | sed -n 's|^[Ll]ocation: .*/v1/jobs/||p')
call "$GATEWAY/v1/jobs/${job:?the migration was not accepted}/events" | sed -n 's/^data: //p'
call "$GATEWAY/v1/jobs/$job?wait=10m" --header 'Accept: application/yaml' | grep -x 'state: succeeded'

echo '# The result'
call --get "$GATEWAY/v1/resources/deploy?operationScope=all" --data-urlencode "namespace=$namespace" --header 'Accept: text/plain'
