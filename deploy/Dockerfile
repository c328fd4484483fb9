# A sample. The tests check its build context, but build no image. From the repository's root:
#   docker build -f deploy/Dockerfile -t trefoil .
FROM rust:1-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:trixie-slim
RUN useradd --system trefoil && install -d -m 0700 -o trefoil /data
COPY --from=build /source/target/release/trefoil /usr/local/bin/
USER trefoil
VOLUME /data
EXPOSE 27017 8086 9042
# The server refuses this address until it has a login: see docs/operation.md.
ENV TREFOIL_BIND=0.0.0.0
ENTRYPOINT ["trefoil"]
CMD ["serve", "/data/data.trefoil"]
