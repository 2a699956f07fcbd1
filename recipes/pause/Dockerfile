# pause: one static C program. The context is upstream's source.
# fixarch supplies the contexts "base" and "toolchain".
FROM --platform=$BUILDPLATFORM toolchain AS source
ARG TARGETARCH TARGETVARIANT VERSION
COPY . /src
WORKDIR /src
# A toolchain that has the compiler already needs no network.
RUN set -e; \
    case "$TARGETARCH$TARGETVARIANT" in \
      amd64*) gnu=x86_64-linux-gnu debian=amd64 ;; \
      arm64*) gnu=aarch64-linux-gnu debian=arm64 ;; \
      armv5|armv6) gnu=arm-linux-gnueabi debian=armel ;; \
      arm*) gnu=arm-linux-gnueabihf debian=armhf ;; \
      386) gnu=i686-linux-gnu debian=i386 ;; \
      ppc64le*) gnu=powerpc64le-linux-gnu debian=ppc64el ;; \
      *) gnu="$TARGETARCH-linux-gnu" debian="$TARGETARCH" ;; \
    esac; \
    if ! command -v "$gnu-gcc"; then \
      packages="gcc-$(echo "$gnu" | tr _ -) libc6-dev-$debian-cross"; \
      if [ "$(dpkg --print-architecture)" = "$debian" ]; then packages="gcc libc6-dev"; fi; \
      apt-get update; apt-get install -y --no-install-recommends $packages; \
    fi; \
    for file in build/pause/linux/pause.c build/pause/pause.c linux/pause.c pause.c; do \
      if [ -f "$file" ]; then break; fi; \
    done; \
    "$gnu-gcc" -Os -Wall -static -s -DVERSION="v$VERSION" -o /pause "$file"

FROM base AS as-root
COPY --from=source /pause /pause
ENTRYPOINT ["/pause"]

FROM as-root AS as-user
USER 65535:65535
