version: v2
plugins:
- local: [go, tool, -modfile=tools/generators.mod, protoc-gen-go]
  out: internal/autoscaler/wire
  opt: paths=source_relative
- local: [go, tool, -modfile=tools/generators.mod, protoc-gen-go-grpc]
  out: internal/autoscaler/wire
  opt: paths=source_relative
inputs:
- directory: internal/autoscaler/wire
