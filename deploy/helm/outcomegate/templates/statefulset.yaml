apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "outcomegate.name" . }}
  labels: {{- include "outcomegate.labels" . | nindent 4 }}
spec:
  serviceName: {{ include "outcomegate.name" . }}-headless
  replicas: {{ int .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "outcomegate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "outcomegate.labels" . | nindent 8 }}
      annotations: {{- merge (dict "checksum/policy" (sha256sum .Values.policy)) .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- range $key, $value := pick .Values "imagePullSecrets" "serviceAccountName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise every start grants the group access to the owner-only store.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: outcomegate
          image: {{ required "set image to one that you built from deploy/docker/Dockerfile" .Values.image | quote }}
          args: [serve, --host, 0.0.0.0]
          env:
            - name: OUTCOMEGATE_CONFIG
              value: /etc/outcomegate/outcomegate.toml
          envFrom:
            - secretRef:
                name: {{ required "set existingSecret to a Secret that contains the tokens" .Values.existingSecret | quote }}
          ports:
            - name: grpc
              containerPort: 4317
            - name: http
              containerPort: 4318
          {{- range $probe, $failures := dict "startupProbe" 120 "readinessProbe" 3 "livenessProbe" 24 }}
          {{ $probe }}:
            httpGet:
              path: /healthz
              port: http
              scheme: {{ if $.Values.tlsSecret }}HTTPS{{ else }}HTTP{{ end }}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: {{ $failures }}
          {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: store
              mountPath: /var/lib/outcomegate
            - name: policy
              mountPath: /etc/outcomegate
              readOnly: true
            - name: tmp
              mountPath: /tmp
            {{- if .Values.tlsSecret }}
            - name: tls
              mountPath: /etc/outcomegate-tls
              readOnly: true
            {{- end }}
      volumes:
        - name: policy
          configMap:
            name: {{ include "outcomegate.name" . }}
        - name: tmp
          emptyDir: {}
        {{- with .Values.tlsSecret }}
        - name: tls
          secret:
            secretName: {{ quote . }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: store
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage.size }}
