# Build from the top of a clone: docker build -f deploy/Dockerfile -t tidemark .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/tidemark ./cmd/tidemark \
    && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/tidemark /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/data /var/lib/tidemark
COPY deploy/container.properties /etc/tidemark/
USER 65532:65532
# log.dir gives way to log.dirs, so a file or a variable can still move the data.
ENV KAFKA_LOG_DIR=/var/lib/tidemark
VOLUME /var/lib/tidemark
EXPOSE 9092
ENTRYPOINT ["/usr/local/bin/tidemark"]
CMD ["server", "/etc/tidemark/container.properties"]
