FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETOS TARGETARCH
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /kanat ./cmd/kanat

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /kanat /usr/bin/kanat
USER 65532:65532
ENV KANAT_CONFIG=/etc/kanat/kanat.yaml KANAT_LISTEN=:9464
EXPOSE 9464
# This passes while the process answers, whatever the state of the brokers.
HEALTHCHECK --interval=30s --timeout=5s CMD ["/usr/bin/kanat", "status", "--url", "127.0.0.1:9464"]
ENTRYPOINT ["/usr/bin/kanat"]
CMD ["run"]
