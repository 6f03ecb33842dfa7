# Argo fills in the name of the login, so `uses` lists what it can stand for.
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  name: backtest
  namespace: nexus
  annotations:
    nexus.sneaksanddata.com/uses: secret/reader-login
spec:
  entrypoint: run
  arguments:
    parameters:
      - {name: login, value: reader-login}
  templates:
    - name: run
      inputs:
        artifacts:
          - name: prices
            path: /prices
            s3:
              endpoint: s3.example.com
              bucket: market
              key: prices.tgz
              accessKeySecret: {name: market-bucket, key: id}
              secretKeySecret: {name: market-bucket, key: key}
      container:
        image: example.com/algorithms/backtest:5
        envFrom:
          - secretRef: {name: "{{workflow.parameters.login}}"}
