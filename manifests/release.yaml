# Where releases are published. These are placeholders until the first release, and are set only here.
# `UPDATE_CRDS=1 cargo test --test crds` copies this file into the chart.
repository: https://example.com/nexus-sync
image: example.com/nexus-sync/nexus-agent
