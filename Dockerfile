FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /sluice ./cmd/sluice

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /sluice /usr/local/bin/sluice
# The last good copy of each rule document goes here. Mount a volume to keep it.
COPY --from=build --chown=65532:65532 /var/local /cache
ENV XDG_CACHE_HOME=/cache
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/sluice"]
