# The template of the krew manifest. `cargo release-archives` fills it in, and repeats the last entry per archive.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: nexus
spec:
  version: $VERSION
  homepage: $REPOSITORY
  shortDescription: Show and steer the sync of Nexus algorithms
  description: |
    Nexus sync copies algorithms, with their Secrets and ConfigMaps, from a
    controller cluster into shard clusters. This plugin installs it, joins
    shards, shows what each one holds, and pauses, resumes and resyncs.
  caveats: |
    For tab completion, see `kubectl nexus completion --help`.
  platforms:
    - selector:
        matchLabels:
          os: $OS
          arch: $ARCH
      uri: $REPOSITORY/releases/download/$VERSION/$ARCHIVE
      sha256: "$SHA256"
      bin: $BINARY
