#!/usr/bin/env bash
# Rewrites all generated code and reference pages. Needs buf on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."

go run ./tools/specgen
rm -rf .protodeps
go run ./tools/protodeps .protodeps
buf format --write proto
buf lint
buf generate
go run ./tools/openapi api/windlass/v1/{service,multicloud}.openapi.json
