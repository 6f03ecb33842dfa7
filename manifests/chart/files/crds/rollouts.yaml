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
                  pinnedUids:
                    description: >-
                      Digests of the UIDs of the Shards with a pin. One that is made again under its
                      name has none.
                    items:
                      type: string
                    type: array
                  pins:
                    additionalProperties:
                      format: uint32
                      minimum: 0
                      type: integer
                    description: By a digest of the Shard's name.
                    type: object
                  previous:
                    description: "Where an undo goes by default: the floor when the newest revision began, or 0 for nowhere."
                    format: uint32
                    minimum: 0
                    nullable: true
                    type: integer
                  sourceVersion:
                    default: "0"
                    description: The version of the source that was found to have the newest revision's content.
                    type: string
                  undoneAt:
                    description: When an undo set the floor.
                    nullable: true
                    type: string
                type: object
              atStake:
                description: "Until there is a floor: digests of the shards that have not shown that a first revision replaces nothing."
                items:
                  type: string
                type: array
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
              failing:
                additionalProperties:
                  type: string
                description: The same for those that the newest revision has made fail, each with since when.
                type: object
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
                    keptUntil:
                      description: It is not dropped before then, as a shard that cannot be asked may hold it.
                      nullable: true
                      type: string
                    madeFrom:
                      description: The version of the source that it was made from.
                      type: string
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
              missingSince:
                description: Since when the source does not exist.
                nullable: true
                type: string
              policy:
                default: ""
                type: string
              promotes:
                description: The ordinals of the promotes that were used on the newest revision.
                items:
                  format: uint32
                  minimum: 0
                  type: integer
                type: array
              rebuilt:
                description: "Until there is a floor: the record of earlier rollouts was lost."
                type: boolean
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
                    approved:
                      description: The newest revision needs no further approval for it.
                      type: boolean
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
                    standIn:
                      description: >-
                        The shard of a later stage that goes through its gates, as none of its own uses
                        the dependency.
                      nullable: true
                      type: string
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
              unstaged:
                description: The newest revision skipped its stages, as a Nexus algorithm moved to its name.
                type: boolean
            type: object
        required:
        - spec
        title: Rollout
        type: object
    served: true
    storage: true
