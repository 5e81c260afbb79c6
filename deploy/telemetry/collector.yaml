# Takes the services' OTLP and hands the traces to Jaeger.
receivers:
  otlp:
    protocols:
      http:
        endpoint: 0.0.0.0:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 256
  batch: {}

exporters:
  otlp/jaeger:
    endpoint: jaeger:4317
    tls:
      insecure: true
  nop: {}

service:
  # The collector has no update check or usage report. This is all that it would tell of itself.
  telemetry:
    metrics:
      level: none
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp/jaeger]
    # Prometheus scrapes the same figures. Name an exporter here to send them elsewhere too.
    metrics:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [nop]
