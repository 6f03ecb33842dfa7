# Generated from shared/src/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleets.nexus.sneaksanddata.com
spec:
  group: nexus.sneaksanddata.com
  names:
    categories:
    - nexus
    kind: Fleet
    plural: fleets
    singular: fleet
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.kinds[*].kind
      name: Kinds
      type: string
    - jsonPath: .metadata.annotations.nexus\.sneaksanddata\.com/paused
      name: Paused
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: >-
          Settings for all shards of a namespace. Its annotations pause or resync all of
          them.
        properties:
          spec:
            default: {}
            description: Settings for all shards.
            properties:
              kinds:
                description: >-
                  Namespaced custom resources to sync besides the Nexus kinds. Removing one from
                  the list deletes nothing.
                items:
                  properties:
                    apiVersion:
                      description: Group and version, such as `ray.io/v1`.
                      type: string
                    kind:
                      description: The kind as objects spell it, such as `RayJob`.
                      type: string
                  required:
                  - apiVersion
                  - kind
                  type: object
                maxItems: 32
                type: array
              pauses:
                additionalProperties:
                  description: What stays in force on an object, though its annotations disappear.
                  properties:
                    gone:
                      description: Since when the object has been missed.
                      nullable: true
                      type: string
                    guards:
                      additionalProperties:
                        type: string
                      default: {}
                      description: Annotations, without their prefix.
                      type: object
                    history:
                      description: It has had a Rollout, so the lack of one is a loss.
                      type: boolean
                    version:
                      default: "0"
                      description: The version of the object that last changed them.
                      type: string
                  type: object
                description: >-
                  Only in the objects `pauses` and `algorithm-pauses`, which `kubectl nexus
                  pause` and `resume` keep.
                type: object
            type: object
        title: Fleet
        type: object
        x-kubernetes-validations:
        - message: the Fleet must be named default
          rule: self.metadata.name in ['default', 'pauses', 'algorithm-pauses']
    served: true
    storage: true
