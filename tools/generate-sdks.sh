#!/usr/bin/env bash
# Rewrites the TypeScript and Python SDKs from the OpenAPI document. Needs `npm ci` in sdk/typescript.
set -euo pipefail
cd "$(dirname "$0")/.."

openapi=api/windlass/v1/service.openapi.json
sdk/typescript/node_modules/.bin/openapi-typescript "$openapi" --output sdk/typescript/src/schema.ts
go run ./tools/pysdk "$openapi" sdk/python/windlass
