# The five services. Each item of the Nomad variable nomad/jobs/headrace is one of their settings.

variable "driver" {
  description = "docker, or raw_exec where Headrace is installed on the clients."
  default     = "docker"
}

variable "image" {
  description = "For docker: the image that deploy/Dockerfile builds."
  default     = "headrace:local"
}

variable "command" {
  description = "For raw_exec: the headrace command."
  default     = "headrace"
}

variable "counts" {
  description = "How many of a service run, where not two: {writer = 3}."
  type        = map(number)
  default     = {}
}

variable "worker_memory" {
  description = "Megabytes for each reader and writer, with all its tasks."
  default     = 2048
}

variable "api_port" {
  description = "The gateways' port. With 0 Nomad chooses, and they can share a client."
  default     = 0
}

variable "revision" {
  description = "Any new value rolls the services, which then have the Nomad variable as it is now."
  default     = "1"
}

locals {
  resources = {
    gateway   = { cpu = 500, memory = 512 }
    scheduler = { cpu = 250, memory = 256 }
    reader    = { cpu = 1000, memory = var.worker_memory }
    writer    = { cpu = 1000, memory = var.worker_memory }
    stats     = { cpu = 250, memory = 256 }
  }

  # These settings name files. Their items hold the files' text.
  files = ["HEADRACE_NATS_CA", "HEADRACE_NATS_CERT", "HEADRACE_NATS_CREDENTIALS", "HEADRACE_NATS_KEY"]
}

job "headrace" {
  meta {
    revision = var.revision
  }

  update {
    max_parallel     = 1
    min_healthy_time = "10s"
    # No auto_revert: an earlier version does not start on a store that a later one has migrated.
  }

  dynamic "group" {
    for_each = local.resources
    labels   = [group.key]

    content {
      count = lookup(var.counts, group.key, 2)

      network {
        port "monitor" {}

        dynamic "port" {
          for_each = group.key == "gateway" ? ["api"] : []
          labels   = [port.value]

          content {
            static = var.api_port
          }
        }
      }

      # No check_restart: a service that has lost the store or NATS comes back by itself.
      dynamic "service" {
        for_each = merge(
          { monitor = "headrace-monitor" },
          group.key == "gateway" ? { api = "headrace-api" } : {},
        )

        content {
          provider = "nomad"
          name     = service.value
          port     = service.key
          tags     = [group.key]

          check {
            type     = "http"
            port     = "monitor"
            path     = "/health"
            interval = "5s"
            timeout  = "5s"
          }
        }
      }

      # Time for a proxy to see that a gateway is leaving.
      shutdown_delay = group.key == "gateway" ? "5s" : "0s"

      task "headrace" {
        driver       = var.driver
        kill_timeout = "30s"

        dynamic "config" {
          for_each = var.driver == "docker" ? [1] : []

          content {
            image        = var.image
            args         = ["serve", group.key]
            network_mode = "host"
            init         = true
            cap_drop     = ["all"]

            healthchecks {
              disable = true
            }
          }
        }

        dynamic "config" {
          for_each = var.driver == "docker" ? [] : [1]

          content {
            command = var.command
            args    = ["serve", group.key]
          }
        }

        env {
          HEADRACE_HOST         = "${NOMAD_IP_monitor}"
          HEADRACE_MONITOR_PORT = "${NOMAD_PORT_monitor}"
          HEADRACE_PORT         = group.key == "gateway" ? "${NOMAD_PORT_api}" : ""
          HEADRACE_LOG_FORMAT   = "json"
        }

        # Any mode but noop would restart every service at once when the variable changes.
        template {
          destination = "secrets/settings.env"
          env         = true
          change_mode = "noop"
          data        = <<-EOT
            {{ with nomadVar "nomad/jobs/headrace" }}{{ range .Tuples -}}
            {{ if in (parseJSON `${jsonencode(local.files)}`) .K -}}
            {{ .K }}={{ printf "%s/%s" (env "NOMAD_SECRETS_DIR") .K | toJSON }}
            {{ else -}}
            {{ .K }}={{ .V | toJSON }}
            {{ end -}}
            {{ end }}{{ end -}}
          EOT
        }

        dynamic "template" {
          for_each = local.files

          content {
            destination = "secrets/${template.value}"
            change_mode = "noop"
            data        = "{{ with nomadVar `nomad/jobs/headrace` }}{{ .${template.value} }}{{ end }}"
          }
        }

        resources {
          cpu    = group.value.cpu
          memory = group.value.memory
        }
      }
    }
  }
}
