# kubectl create secret generic ngramd-keys --from-literal=keys=FIRST-KEY,SECOND-KEY
# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ngramd.yaml
  - scaling.yaml
  - redis.yaml
images:
  - name: ngramd # set newName to where you push the image
    newTag: 0.2.0
configMapGenerator:
  - name: ngramd-settings # any key of config/ngramd.toml, as a variable
    literals:
      - NGRAMD_MODELS=/models/default.ngram
      - NGRAMD_WORKERS=2
      - NGRAMD_REDIS_URL=redis://ngramd-redis:6379/0
      - NGRAMD_DRAIN_S=10
      - NGRAMD_KEEPALIVE_S=75
