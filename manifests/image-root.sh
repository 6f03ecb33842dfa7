#!/bin/sh
# Usage: image-root.sh BINARY FOLDER
# Gathers the files of an image: the binary, the libraries that it loads, and CA certificates for https webhooks.
set -eu
umask 022
install -D -m 755 "$1" "$2/$(basename "$1")"
for library in $(ldd "$1" | grep -o '/[^ ]*'); do
    install -D -m 755 "$library" "$2$library"
done
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$2/etc/ssl/certs/ca-certificates.crt"
