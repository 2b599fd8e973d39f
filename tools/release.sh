#!/usr/bin/env bash
# Builds release archives and their checksums in dist/.
# Usage: tools/release.sh VERSION [OS/ARCH...]
set -euo pipefail
cd "$(dirname "$0")/.."

version=${1:-}
if [[ ! $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]]; then
  echo "usage: tools/release.sh VERSION [OS/ARCH...], with a version such as v1.2.3" >&2
  exit 2
fi
shift
(($#)) || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p dist
for platform; do
  name=windlass_${version#v}_${platform/\//_}
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} \
    go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$stage/$name/windlass" ./cmd/windlass
  git ls-files -z LICENSE README.md CHANGELOG.md docs deploy examples | tar -c --null -T - | tar -x -C "$stage/$name"
  tar -czf "dist/$name.tar.gz" -C "$stage" "$name"
  echo "dist/$name.tar.gz"
done
cd dist
shasum -a 256 "windlass_${version#v}"_*.tar.gz >"windlass_${version#v}_checksums.txt"
