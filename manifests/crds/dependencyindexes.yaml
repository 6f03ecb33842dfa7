# Generated from shared/src/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dependencyindexes.nexus.sneaksanddata.com
spec:
  group: nexus.sneaksanddata.com
  names:
    kind: DependencyIndex
    plural: dependencyindexes
    singular: dependencyindex
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: "Written by the coordinator: the versions, never the data, of the Secrets and ConfigMaps that algorithms use."
        properties:
          spec:
            description: One slice of the index.
            properties:
              entries:
                description: The dependencies in this slice.
                items:
                  properties:
                    name:
                      description: "`secret/NAME` or `configmap/NAME`."
                      type: string
                    source:
                      description: Left out if the object does not exist.
                      nullable: true
                      properties:
                        acceptedAt:
                          description: Its `accept-older`.
                          nullable: true
                          type: string
                        pause:
                          nullable: true
                          properties:
                            by:
                              nullable: true
                              type: string
                            reason:
                              nullable: true
                              type: string
                            until:
                              nullable: true
                              type: string
                          type: object
                        resourceVersion:
                          type: string
                        unreadable:
                          description: Which of its annotations cannot be read. Its copies stay as they are.
                          nullable: true
                          type: string
                        withheld:
                          description: Why it never leaves the controller cluster. Its copies are withdrawn.
                          nullable: true
                          type: string
                      required:
                      - resourceVersion
                      type: object
                  required:
                  - name
                  type: object
                type: array
              grants:
                additionalProperties:
                  type: string
                description: >-
                  By shard, a digest of its grants. A change tells its agent to ask again for
                  what was refused.
                type: object
              routes:
                description: "For the entries that have any: the annotations that decide which source each shard gets."
                items:
                  properties:
                    assignment:
                      description: What agents and viewers must know of a rollout. The index repeats it.
                      nullable: true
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
                    guards:
                      additionalProperties:
                        type: string
                      description: The guards that the source has, and those that it had and are still in force.
                      type: object
                    name:
                      type: string
                    remembered:
                      additionalProperties:
                        type: string
                      description: Annotations, without their prefix.
                      type: object
                    routing:
                      nullable: true
                      properties:
                        bypassPauses:
                          description: No pause of an algorithm freezes it.
                          type: boolean
                        deleted:
                          description: The source does not exist, and this is what is remembered of it.
                          nullable: true
                          type: string
                        exportTo:
                          nullable: true
                          type: string
                        misplacedSelector:
                          description: It has `shard-selector`, which does nothing on a dependency.
                          type: boolean
                        pausedOn:
                          nullable: true
                          type: string
                        rollout:
                          description: The name of its RolloutPolicy. Empty if that cannot be read.
                          nullable: true
                          type: string
                        variantBy:
                          description: The label keys of `variant-by`, sorted. Empty if it cannot be read.
                          items:
                            type: string
                          nullable: true
                          type: array
                      type: object
                  required:
                  - name
                  type: object
                type: array
            type: object
        required:
        - spec
        title: DependencyIndex
        type: object
    served: true
    storage: true
