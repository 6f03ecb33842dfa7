# Generated from shared/src/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutpolicies.nexus.sneaksanddata.com
spec:
  group: nexus.sneaksanddata.com
  names:
    categories:
    - nexus
    kind: RolloutPolicy
    plural: rolloutpolicies
    singular: rolloutpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.onFailure
      name: On failure
      type: string
    - jsonPath: .status.conditions[0].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[0].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          How a Secret or ConfigMap that names it in its rollout annotation reaches the
          shards.
        properties:
          spec:
            default: {}
            description: The stages, and what happens when one fails.
            properties:
              deadline:
                description: >-
                  How long each stage may take, such as `2h`, not counting the wait for approval.
                  Without it, for ever.
                maxLength: 32
                nullable: true
                pattern: ^ *([0-9]{1,6} ?(ms|s|m|h|d) *)+$
                type: string
              history:
                description: >-
                  How many revisions to keep, besides those that a shard may hold or an undo
                  would go to. The default is 10.
                format: uint32
                maximum: 20
                minimum: 1
                nullable: true
                type: integer
              onFailure:
                default: Halt
                description: "`Halt` leaves every shard where it is. `Undo` moves all back."
                enum:
                - Halt
                - Undo
                type: string
              stages:
                description: In order. A shard is in the first that matches, and shards in none come last.
                items:
                  properties:
                    approval:
                      default: false
                      description: Wait for `kubectl nexus rollout promote` before the stage begins.
                      type: boolean
                    jobs:
                      description: >-
                        Counts the stage's Jobs that refer to the dependency and were created after the
                        revision arrived.
                      nullable: true
                      properties:
                        maxFailed:
                          default: 0
                          description: More failures than this fail the stage.
                          format: uint32
                          maximum: 50
                          minimum: 0
                          type: integer
                        succeeded:
                          default: 0
                          description: This many must succeed.
                          format: uint32
                          maximum: 50
                          minimum: 0
                          type: integer
                      type: object
                    name:
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][-_.A-Za-z0-9]*$
                      type: string
                    shardSelector:
                      description: Matched against the labels of Shards. Without it, all that remain.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: >-
                            matchExpressions is a list of label selector requirements. The requirements are
                            ANDed.
                          items:
                            description: >-
                              A label selector requirement is a selector that contains values, a key, and an
                              operator that relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector applies to.
                                type: string
                              operator:
                                description: >-
                                  operator represents a key's relationship to a set of values. Valid operators
                                  are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: >-
                                  values is an array of string values. If the operator is In or NotIn, the values
                                  array must be non-empty. If the operator is Exists or DoesNotExist, the values
                                  array must be empty. This array is replaced during a strategic merge patch.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: >-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the
                            matchLabels map is equivalent to an element of matchExpressions, whose key field is
                            "key", the operator is "In", and the values array contains only "value". The
                            requirements are ANDed.
                          type: object
                      type: object
                    soak:
                      description: How long to wait, such as `10m`, once the whole stage holds the revision.
                      maxLength: 32
                      nullable: true
                      pattern: ^ *([0-9]{1,6} ?(ms|s|m|h|d) *)+$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
          status:
            description: Written by the coordinator.
            nullable: true
            properties:
              conditions:
                default: []
                description: "`Ready`: whether a shard is online, or a policy can be used."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
            type: object
        title: RolloutPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
