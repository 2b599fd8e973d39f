# From the repository's root: docker build -f deploy/Dockerfile --build-arg VERSION=v0.1.0 -t windlass .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /windlass ./cmd/windlass

# There is no Postgres in here: give --database-url.
FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /windlass /windlass
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/windlass"]
CMD ["serve", "--help"]
