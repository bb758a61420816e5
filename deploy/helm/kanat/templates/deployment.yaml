apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "kanat.name" . }}
  labels: {{ include "kanat.labels" . }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{ include "kanat.labels" . }}
  template:
    metadata:
      labels: {{ include "kanat.labels" . }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ quote .Values.serviceAccountName }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ include "kanat.labels" . }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: kanat
          image: {{ printf "%s:%v" .Values.image.repository .Values.image.tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env: {{ toJson .Values.env }}
          envFrom: {{ toJson .Values.envFrom }}
          resources: {{ toJson .Values.resources }}
          ports:
            - {name: http, containerPort: 9464}
          # Neither asks /readyz: an outage is when the pod most needs to be scraped.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Whole folders are mounted, since a subPath never sees a change.
          volumeMounts:
            - {name: config, mountPath: /etc/kanat, readOnly: true}
            {{- range $secret, $path := .Values.secretMounts }}
            - {name: secret-{{ sha256sum $secret | trunc 8 }}, mountPath: {{ quote $path }}, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "kanat.name" . }}}
        {{- range $secret, $path := .Values.secretMounts }}
        - name: secret-{{ sha256sum $secret | trunc 8 }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 0440}
        {{- end }}
