#!/bin/sh
# Generates a Python client in a folder. It needs `pip install grpcio-tools`.
# usage: generate-python.sh FOLDER
set -eu
proto=$(dirname "$0")/../proto
mkdir -p "$1"
"${PYTHON-python3}" -m grpc_tools.protoc --proto_path="$proto" --python_out="$1" --pyi_out="$1" --grpc_python_out="$1" \
  "$proto"/karmada/gateway/v1/*.proto
