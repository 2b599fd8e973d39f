apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "windlass.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.googleAccount }}
  annotations:
    iam.gke.io/gcp-service-account: {{ quote . }}
  {{- end }}
