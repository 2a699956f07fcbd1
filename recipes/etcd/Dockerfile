# etcd as kubeadm starts it: the programs in /usr/local/bin, which is on PATH.
# fixarch supplies the contexts "base" and "toolchain".
ARG FROM=release

# The programs from upstream's archive, which fixarch has downloaded and checked.
FROM scratch AS release
ADD programs.tar /out/

FROM --platform=$BUILDPLATFORM toolchain AS source
ARG TARGETOS TARGETARCH TARGETVARIANT
COPY . /src
WORKDIR /src
# From 3.5 each program is a module of its own; in 3.4 the root is etcd.
RUN export CGO_ENABLED=0 GOOS="$TARGETOS" GOARCH="$TARGETARCH" GOFLAGS="-trimpath -buildvcs=false"; \
    if [ "$GOARCH" = arm ]; then export GOARM="${TARGETVARIANT#v}"; fi; \
    set -e; \
    if [ -d server ]; then go -C server build -o /out/etcd .; else go build -o /out/etcd .; fi; \
    go -C etcdctl build -o /out/etcdctl .; \
    if [ -d etcdutl ]; then go -C etcdutl build -o /out/etcdutl .; fi

FROM ${FROM} AS programs

FROM base
COPY --from=programs /out/ /usr/local/bin/
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
WORKDIR /var/etcd
WORKDIR /var/lib/etcd
EXPOSE 2379 2380
ENTRYPOINT []
CMD ["/usr/local/bin/etcd"]
