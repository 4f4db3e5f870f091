FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN --mount=type=cache,target=/go/pkg/mod go mod download
COPY . .
ARG TARGETOS TARGETARCH
ARG VERSION=devel
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X $(go list -m)/internal/version.Version=$VERSION" \
    -o /policy-scheduler ./cmd/policy-scheduler

# CA certificates, and no shell.
FROM gcr.io/distroless/static-debian13:nonroot
COPY --from=build /policy-scheduler /policy-scheduler
USER 65532:65532
EXPOSE 10259
ENTRYPOINT ["/policy-scheduler"]
