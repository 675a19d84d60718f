# One gate report over what all receivers exported, on a cluster that KubeRay starts and removes.
# Replace BUCKET/PREFIX, and IMAGE with one built with --build-arg EXTRAS=ray.
# The Secret and the ConfigMap are those of a Helm release named outcomegate.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: outcomegate-gate
spec:
  # The window ends a quarter of an hour ago, which leaves time for exports. The job succeeds only if the gate passes.
  entrypoint: outcomegate gate --from s3://BUCKET/PREFIX --engine ray --since 24h15m --until 15m --format json
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    # Ray does not start without a token. KubeRay 1.6 or later makes one and gives it to each pod.
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"
      template: &pod
        spec:
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
          containers:
            - name: ray
              image: IMAGE
              env:
                - name: OUTCOMEGATE_CONFIG
                  value: /etc/outcomegate/outcomegate.toml
                - name: RAY_USAGE_STATS_ENABLED
                  value: "0"
              envFrom:
                - secretRef:
                    name: outcomegate
              # KubeRay's default probes call wget, which the image lacks. This is the port of each node's agent.
              readinessProbe: &probe
                tcpSocket:
                  port: 52365
                initialDelaySeconds: 15
                failureThreshold: 30
              livenessProbe: *probe
              resources:
                limits:
                  cpu: "2"
                  memory: 6Gi
              volumeMounts:
                - name: policy
                  mountPath: /etc/outcomegate
          volumes:
            - name: policy
              configMap:
                name: outcomegate
    workerGroupSpecs:
      - groupName: workers
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template: *pod
