version: v2
inputs:
  - directory: proto
plugins:
  - {local: [go, tool, protoc-gen-go], out: api, opt: paths=source_relative}
  - {local: [go, tool, protoc-gen-go-grpc], out: api, opt: paths=source_relative}
  - {local: [go, tool, protoc-gen-grpc-gateway], out: api, opt: paths=source_relative}
  - {local: [go, tool, protoc-gen-openapiv3], out: api}
