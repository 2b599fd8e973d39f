{{- $scheme := include "windlass.scheme" . }}
apiVersion: v1
kind: Service
metadata:
  {{- include "windlass.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "windlass.selector" . | nindent 4 }}
  ports:
    - name: api
      port: {{ .Values.service.port | default (eq $scheme "https" | ternary 443 80) }}
      targetPort: api
      appProtocol: {{ eq $scheme "https" | ternary "HTTP2" "kubernetes.io/h2c" }}
