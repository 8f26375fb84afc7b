FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && strip target/release/karmada-gateway

FROM debian:bookworm-slim
# The authorities are for issuers and the database, and curl is for health checks.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists \
    && install --directory --owner=65532 --group=65532 --mode=700 /var/lib/karmada-gateway
COPY --from=build /source/target/release/karmada-gateway /usr/local/bin/
USER 65532:65532
ENV KARMADA_GATEWAY_DATA_DIR=/var/lib/karmada-gateway KARMADA_GATEWAY_LISTEN=0.0.0.0:8080
EXPOSE 8080
ENTRYPOINT ["karmada-gateway"]
CMD ["serve"]
