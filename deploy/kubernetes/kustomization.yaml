# kubectl apply -k deploy/kubernetes, once the image is named here and settings.yaml is yours.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [settings.yaml, worker.yaml, gateway.yaml, chain.yaml, scaling.yaml]
images:
  - { name: protocall, newTag: 0.1.0 }
  - { name: protocall-llm, newTag: 0.1.0 }
