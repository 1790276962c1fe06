# Build from the top of a clone: docker build -f deploy/Dockerfile -t tidemark .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN export CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    && go build -trimpath -ldflags=-w -o image/usr/local/bin/tidemark ./cmd/tidemark \
    && mkdir -p image/usr/share/doc/tidemark \
    && .ci/notices >image/usr/share/doc/tidemark/THIRD-PARTY-NOTICES
# Kafka's tools, under the paths that they have in Apache's image and in Confluent's.
RUN mkdir -p image/opt/kafka/bin \
    && for tool in acls configs console-consumer console-producer consumer-groups leader-election reassign-partitions server-start topics; do \
         for link in opt/kafka/bin/kafka-$tool.sh usr/local/bin/kafka-$tool.sh usr/local/bin/kafka-$tool; do \
           ln -s /usr/local/bin/tidemark image/$link || exit; \
         done; \
       done
# A new volume takes its owner from the directory that it is mounted on.
RUN mkdir writable && cd writable \
    && mkdir -p var/lib/tidemark var/lib/kafka/data bitnami/kafka kafka tmp/kraft-combined-logs tmp/kafka-logs \
    && chmod 1777 tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/share/doc/ca-certificates/copyright /usr/share/doc/ca-certificates/
COPY --from=build /src/image /
COPY --from=build --chown=65532:65532 /src/writable /
USER 65532:65532
# This gives a node the defaults of Kafka's images, which docs/install.md lists.
ENV TIDEMARK_IMAGE=true
VOLUME /var/lib/tidemark
EXPOSE 9092
ENTRYPOINT ["/usr/local/bin/tidemark"]
CMD ["server"]
