// Package api holds the OpenAPI document of the REST API. The Go SDK is in the packages below it.
package api

import _ "embed"

// OpenAPI is the OpenAPI 3.1 document, as JSON.
//
//go:embed windlass/v1/service.openapi.json
var OpenAPI string
