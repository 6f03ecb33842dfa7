apiVersion: v2
name: nexus-sync
description: Pulls Nexus algorithms, with their Secrets and ConfigMaps, from a controller cluster into shards
kubeVersion: ">=1.25.0-0"
type: application
version: 0.2.0
appVersion: v0.2.0
