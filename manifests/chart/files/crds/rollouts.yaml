# Generated from shared/src/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rollouts.nexus.sneaksanddata.com
spec:
  group: nexus.sneaksanddata.com
  names:
    categories:
    - nexus
    kind: Rollout
    plural: rollouts
    singular: rollout
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.assignment.phase
      name: Phase
      type: string
    - jsonPath: .spec.assignment.newest
      name: Revision
      type: integer
    - jsonPath: .spec.stage
      name: Stage
      type: string
    - jsonPath: .spec.message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          Written by the coordinator for a staged Secret or ConfigMap. See `kubectl nexus
          rollout status`.
        properties:
          spec:
            description: All of it is in the spec, since a backup tool restores no status.
            properties:
              assignment:
                default:
                  floor: 0
                  newest: 0
                  phase: Progressing
                  sourceVersion: "0"
                description: What agents and viewers must know of a rollout. The index repeats it.
                properties:
                  floor:
                    default: 0
                    description: The revision of every shard without a pin. With 0 they keep what they have.
                    format: uint32
                    minimum: 0
                    type: integer
                  jobs:
                    description: Agents count finished Jobs up to this many.
                    format: uint32
                    minimum: 0
                    type: integer
                  lent:
                    description: >-
                      The shards that may get the source for now, since their agents are too old to
                      know revisions.
                    items:
                      type: string
                    type: array
                  newest:
                    default: 0
                    format: uint32
                    minimum: 0
                    type: integer
                  phase:
                    default: Progressing
                    enum:
                    - Progressing
                    - AwaitingApproval
                    - Halted
                    - Undone
                    - Complete
                    type: string
                  pins:
                    additionalProperties:
                      format: uint32
                      minimum: 0
                      type: integer
                    description: By a digest of the Shard's name.
                    type: object
                  sourceVersion:
                    default: "0"
                    description: The version of the source that was found to have the newest revision's content.
                    type: string
                  undoneAt:
                    description: When the newest revision was last undone.
                    nullable: true
                    type: string
                type: object
              base:
                description: What the source is a variant of.
                nullable: true
                type: string
              failedBefore:
                description: >-
                  Digests of the users, each with its shard, that had failed before the revision
                  was theirs.
                items:
                  type: string
                type: array
              failure:
                description: Why it halted, until someone promotes or undoes it.
                nullable: true
                type: string
              history:
                default: []
                description: The oldest first.
                items:
                  description: One revision, and what became of it.
                  properties:
                    arrivals:
                      additionalProperties:
                        type: string
                      description: By shard, when it first held the revision.
                      type: object
                    changedKeys:
                      default: []
                      description: The names of the keys that were added, changed or removed.
                      items:
                        type: string
                      type: array
                    manager:
                      default: ""
                      description: The field manager that changed it.
                      type: string
                    outcome:
                      default: Unknown
                      enum:
                      - Unknown
                      - Progressing
                      - Halted
                      - Superseded
                      - Undone
                      - Complete
                      type: string
                    reason:
                      description: Why it halted or was undone.
                      nullable: true
                      type: string
                    released:
                      description: Every shard was free to have this content before it was staged.
                      type: boolean
                    revision:
                      default: 0
                      format: uint32
                      minimum: 0
                      type: integer
                    time:
                      default: "1970-01-01T00:00:00Z"
                      description: When the source was changed.
                      type: string
                  type: object
                type: array
              message:
                default: ""
                description: What it waits for, or why it stopped.
                type: string
              namedBy:
                description: >-
                  A digest of the UID of the object that named the policy. Only that object ends
                  the staging by not naming one.
                nullable: true
                type: string
              policy:
                default: ""
                type: string
              refused:
                description: Why the last promote or undo did nothing.
                nullable: true
                type: string
              source:
                description: "`secret/NAME` or `configmap/NAME`."
                nullable: true
                type: string
              stage:
                description: The stage that is under way, or awaits approval.
                nullable: true
                type: string
              stages:
                items:
                  properties:
                    began:
                      description: The deadline counts from here.
                      nullable: true
                      type: string
                    heldSince:
                      description: The soak counts from here.
                      nullable: true
                      type: string
                    name:
                      default: ""
                      type: string
                    revision:
                      description: What its shards are to hold, if that is not the floor.
                      format: uint32
                      minimum: 0
                      type: integer
                    state:
                      default: Waiting
                      description: With the newest revision.
                      enum:
                      - Waiting
                      - AwaitingApproval
                      - Begun
                      - Passed
                      - Failed
                      - Skipped
                      - Promoted
                      type: string
                  type: object
                type: array
              unrecorded:
                description: No revision of the source can be made. The message says why.
                type: boolean
            type: object
        required:
        - spec
        title: Rollout
        type: object
    served: true
    storage: true
