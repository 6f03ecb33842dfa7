# Where releases are published. These are placeholders until the first release, and are set nowhere else.
repository: https://example.com/nexus-sync
image: example.com/nexus-sync/nexus-agent
