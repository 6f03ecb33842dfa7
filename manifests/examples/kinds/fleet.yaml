# List only the kinds whose operators you run, then repeat `install` and each `join`.
apiVersion: nexus.sneaksanddata.com/v1
kind: Fleet
metadata:
  name: default
  namespace: nexus
spec:
  kinds:
    - {apiVersion: ray.io/v1, kind: RayJob}
    - {apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication}
    - {apiVersion: argoproj.io/v1alpha1, kind: WorkflowTemplate}
    - {apiVersion: serving.kserve.io/v1beta1, kind: InferenceService}
