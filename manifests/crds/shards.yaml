# Generated from shared/src/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: shards.nexus.sneaksanddata.com
spec:
  group: nexus.sneaksanddata.com
  names:
    categories:
    - nexus
    kind: Shard
    plural: shards
    singular: shard
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.access
      name: Access
      type: string
    - jsonPath: .metadata.annotations.nexus\.sneaksanddata\.com/paused
      name: Paused
      type: string
    - jsonPath: .status.conditions[0].status
      name: Online
      type: string
    - jsonPath: .status.conditions[0].lastTransitionTime
      name: Since
      priority: 1
      type: date
    - jsonPath: .status.conditions[0].message
      name: Problem
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          A cluster that receives algorithms. Its labels decide placement; its
          annotations pause, resync or prune it.
        properties:
          spec:
            default: {}
            description: What the shard may read and what it takes.
            properties:
              access:
                default: Namespace
                description: |-
                  `Referenced`: the coordinator grants the shard just the Secrets and ConfigMaps of what is placed on it.
                  `Namespace`: its credential may read all of them, and it needs no coordinator.
                enum:
                - Referenced
                - Namespace
                type: string
              selector:
                description: Take only the algorithms whose labels match.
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
              subjects:
                description: |-
                  Who receives the grants of `access: Referenced`. If empty: the service account
                  `<namespace>-shard-<name>` in `nexus-system`.
                items:
                  description: >-
                    Subject contains a reference to the object or user identities a role binding
                    applies to.  This can either hold a direct API object reference, or a value for
                    non-objects such as user and group names.
                  properties:
                    apiGroup:
                      description: >-
                        APIGroup holds the API group of the referenced subject. Defaults to "" for
                        ServiceAccount subjects. Defaults to "rbac.authorization.k8s.io" for User and Group
                        subjects.
                      type: string
                    kind:
                      description: >-
                        Kind of object being referenced. Values defined by this API group are "User",
                        "Group", and "ServiceAccount". If the Authorizer does not recognized the kind
                        value, the Authorizer should report an error.
                      type: string
                    name:
                      description: Name of the object being referenced.
                      type: string
                    namespace:
                      description: >-
                        Namespace of the referenced object.  If the object kind is non-namespace, such
                        as "User" or "Group", and this value is not empty the Authorizer should report an
                        error.
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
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
        title: Shard
        type: object
        x-kubernetes-validations:
        - message: a Shard's name has at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
