# From the repository's root: docker build -f deploy/Dockerfile -t gyre .
ARG BUILDER=rust:1-bookworm
ARG BASE=debian:bookworm-slim

FROM $BUILDER AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p gyre-cli

FROM $BASE
COPY --from=build /source/target/release/gyre /usr/local/bin/
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# gyre-item is for `gyre agent --user`.
RUN printf '%s\n' gyre:x:7420:7420::/var/lib/gyre:/bin/sh gyre-item:x:7421:7421::/nonexistent:/bin/sh >>/etc/passwd \
 && printf '%s\n' gyre:x:7420: gyre-item:x:7421: >>/etc/group \
 && mkdir -p /var/lib/gyre && chown 7420:7420 /var/lib/gyre
USER 7420:7420
ENV GYRE_HOME=/var/lib/gyre
EXPOSE 7420
ENTRYPOINT ["gyre"]
CMD ["server", "--listen", "0.0.0.0:7420"]
