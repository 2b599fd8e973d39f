{{- with .Values.auth.config }}
apiVersion: v1
kind: Secret
metadata:
  {{- merge (dict "name" (printf "%s-auth" $.Release.Name)) (include "windlass.metadata" $ | fromYaml) | toYaml | nindent 2 }}
data:
  auth.yaml: {{ toYaml . | b64enc }}
{{- end }}
