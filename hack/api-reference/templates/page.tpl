{{- /* crd-ref-docs starts at gvList. Its own layout buries the kinds among their parts. */ -}}
{{- define "gvList" -}}
# API reference

<!-- Generated from api/v1alpha1 by `make generate`. Do not edit. -->
{{ range . }}
The kinds of `{{ .GroupVersionString }}`, which have no namespace, and then their parts.
Rules that span fields are not listed: the hub names each one when it refuses an object.
{{ range .SortedTypes }}{{ if .GVK }}{{ template "section" . }}{{ end }}{{ end }}
{{- range .SortedTypes }}{{ if and (not .GVK) (markdownShouldRenderType .) }}{{ template "section" . }}{{ end }}{{ end }}
{{- end }}
{{- end }}

{{- define "section" }}
## {{ .Name }}

{{ .Doc | trim }}
{{ if .EnumValues }}
One of {{ range $i, $value := .EnumValues }}{{ if $i }}, {{ end }}`{{ $value.Name }}`{{ end }}.
{{ end }}
{{- if .Members }}
| field | type | meaning | constraints |
| --- | --- | --- | --- |
{{ range .Members }}{{ template "row" . }}
{{ end }}
{{- end }}
{{- end }}

{{- define "row" }}
{{- $limits := list }}
{{- if not (has "Optional: {}" .Validation) }}{{ $limits = append $limits "required" }}{{ end }}
{{- if .Default }}{{ $limits = append $limits (printf "default `%s`" .Default) }}{{ end }}
{{- range without .Validation "Optional: {}" "Required: {}" }}{{ $limits = append $limits . }}{{ end -}}
| `{{ .Name }}` | {{ markdownRenderType .Type }} | {{ .Doc | trim | replace "\n" " " | replace "|" "\\|" }} | {{ join "<br>" $limits | replace "|" "\\|" }} |
{{- end }}
