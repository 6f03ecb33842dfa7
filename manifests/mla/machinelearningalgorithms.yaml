# Only for clusters that serve no MachineLearningAlgorithm. Never apply it over Nexus' own CRD.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinelearningalgorithms.science.sneaksanddata.com
  # Pruning it would delete every algorithm.
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  group: science.sneaksanddata.com
  scope: Namespaced
  names:
    kind: MachineLearningAlgorithm
    plural: machinelearningalgorithms
    singular: machinelearningalgorithm
    shortNames: [mla]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Image, type: string, jsonPath: .spec.imageRepository}
        - {name: Tag, type: string, jsonPath: .spec.imageTag}
        - {name: Ready, type: string, jsonPath: ".status.conditions[0].status"}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A machine-learning algorithm that Nexus can run.
          type: object
          properties:
            spec:
              description: How to run it.
              type: object
              properties:
                imageRegistry:
                  description: The registry that holds the image.
                  type: string
                imageRepository:
                  description: The image's repository in that registry.
                  type: string
                imageTag:
                  description: The image's tag.
                  type: string
                command:
                  description: What the container runs.
                  type: string
                args:
                  description: The arguments of the command.
                  type: array
                  items:
                    type: string
                cpuLimit:
                  description: CPU for one run.
                  type: string
                memoryLimit:
                  description: Memory for one run.
                  type: string
                customResources:
                  description: Further resources for one run, such as GPUs.
                  type: object
                  additionalProperties:
                    type: string
                workgroup:
                  description: The group of nodes to run on.
                  type: string
                workgroupHost:
                  description: The cluster that has that workgroup.
                  type: string
                additionalWorkgroups:
                  description: Further workgroups that it may run on.
                  type: object
                  additionalProperties:
                    type: string
                deadlineSeconds:
                  description: How long a run may take.
                  type: integer
                maximumRetries:
                  description: How often a failed run is tried again.
                  type: integer
                speculativeAttempts:
                  description: How many runs start at once.
                  type: integer
                transientExitCodes:
                  description: Exit codes after which a run is tried again.
                  type: array
                  items:
                    type: integer
                fatalExitCodes:
                  description: Exit codes after which it is not.
                  type: array
                  items:
                    type: integer
                monitoringParameters:
                  description: Request parameters to attach to metrics.
                  type: array
                  items:
                    type: string
                mountDatadogSocket:
                  description: Whether runs get the Datadog socket.
                  type: boolean
                env:
                  description: Environment variables, as in a container.
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                      value:
                        type: string
                      valueFrom:
                        type: object
                        properties:
                          secretKeyRef:
                            type: object
                            properties:
                              name:
                                type: string
                              key:
                                type: string
                              optional:
                                type: boolean
                          configMapKeyRef:
                            type: object
                            properties:
                              name:
                                type: string
                              key:
                                type: string
                              optional:
                                type: boolean
                          fieldRef:
                            type: object
                            properties:
                              apiVersion:
                                type: string
                              fieldPath:
                                type: string
                          resourceFieldRef:
                            type: object
                            properties:
                              containerName:
                                type: string
                              resource:
                                type: string
                              divisor:
                                x-kubernetes-int-or-string: true
                          fileKeyRef:
                            type: object
                            properties:
                              volumeName:
                                type: string
                              path:
                                type: string
                              key:
                                type: string
                              optional:
                                type: boolean
                envFrom:
                  description: Sources of environment variables, as in a container.
                  type: array
                  items:
                    type: object
                    properties:
                      prefix:
                        type: string
                      secretRef:
                        type: object
                        properties:
                          name:
                            type: string
                          optional:
                            type: boolean
                      configMapRef:
                        type: object
                        properties:
                          name:
                            type: string
                          optional:
                            type: boolean
            status:
              description: Written by the coordinator.
              type: object
              properties:
                syncedSecrets:
                  description: The Secrets that were copied with it.
                  type: array
                  items:
                    type: string
                syncedConfigurations:
                  description: The ConfigMaps that were copied with it.
                  type: array
                  items:
                    type: string
                syncedToClusters:
                  description: The shards that hold its current version.
                  type: array
                  items:
                    type: string
                conditions:
                  description: Ready comes first.
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                        format: date-time
