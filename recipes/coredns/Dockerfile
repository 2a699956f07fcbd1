# CoreDNS as kubeadm starts it: arguments only, so the entrypoint is needed.
# fixarch supplies the contexts "base" (with the CA certificates), "toolchain" and "recipe".
ARG FROM=release

# The program from upstream's archive, which fixarch has downloaded and checked.
# The tar carries the file capability, so no shell is needed to set it.
FROM scratch AS release
ADD programs.tar /out/

FROM --platform=$BUILDPLATFORM toolchain AS source
ARG TARGETOS TARGETARCH TARGETVARIANT GO_TAGS BIND_LOW_PORTS
COPY . /src
COPY --from=recipe setcap.go /recipe/
WORKDIR /src
RUN export CGO_ENABLED=0 GOFLAGS="-trimpath -buildvcs=false"; \
    if [ "$TARGETARCH" = arm ]; then export GOARM="${TARGETVARIANT#v}"; fi; \
    set -e; \
    GOOS="$TARGETOS" GOARCH="$TARGETARCH" go build -tags "$GO_TAGS" -ldflags "-s -w" -o /out/coredns .; \
    if [ -n "$BIND_LOW_PORTS" ]; then go -C /recipe run setcap.go /out/coredns; fi

FROM ${FROM} AS programs

FROM base AS as-root
COPY --from=programs /out/coredns /coredns
WORKDIR /
EXPOSE 53 53/udp
ENTRYPOINT ["/coredns"]

FROM as-root AS as-user
ARG RUN_AS
USER ${RUN_AS}
