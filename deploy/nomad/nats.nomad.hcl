# One NATS node, on the client that has the host volume headrace-nats. Run it from the repository's root.
# The Nomad variable nomad/jobs/headrace-nats holds the items `service_password` and `subscriber_password`.

variable "driver" {
  description = "docker, or raw_exec where NATS is installed on the client."
  default     = "docker"
}

variable "image" {
  description = "For docker."
  default     = "nats:2.11-alpine"
}

variable "command" {
  default = "nats-server"
}

variable "volume_path" {
  description = "Where the task sees the volume. For raw_exec, which mounts nothing, its path on the client."
  default     = "/srv/headrace/nats"
}

variable "port" {
  default = 4222
}

job "headrace-nats" {
  group "nats" {
    network {
      port "monitor" {}

      port "nats" {
        static = var.port
      }
    }

    volume "data" {
      type   = "host"
      source = "headrace-nats"
    }

    service {
      provider = "nomad"
      name     = "headrace-nats"
      port     = "nats"

      check {
        type     = "http"
        port     = "monitor"
        path     = "/healthz"
        interval = "5s"
        timeout  = "5s"
      }
    }

    task "nats" {
      driver = var.driver

      dynamic "config" {
        for_each = var.driver == "docker" ? [1] : []

        content {
          image        = var.image
          command      = var.command
          args         = ["--config", "${NOMAD_TASK_DIR}/single.conf"]
          network_mode = "host"
        }
      }

      dynamic "config" {
        for_each = var.driver == "docker" ? [] : [1]

        content {
          command = var.command
          args    = ["--config", "${NOMAD_TASK_DIR}/single.conf"]
        }
      }

      dynamic "volume_mount" {
        for_each = var.driver == "docker" ? [1] : []

        content {
          volume      = "data"
          destination = var.volume_path
        }
      }

      # NATS parses each value, so they bring their own quotes.
      env {
        NATS_LISTEN  = "\"${NOMAD_ADDR_nats}\""
        NATS_MONITOR = "\"${NOMAD_ADDR_monitor}\""
        NATS_DATA    = "\"${var.volume_path}\""
      }

      # A change of the variable restarts the node.
      template {
        destination = "secrets/passwords.env"
        env         = true
        data        = <<-EOT
          {{ with nomadVar "nomad/jobs/headrace-nats" -}}
          NATS_SERVICE_PASSWORD={{ printf "%q" .service_password.Value | toJSON }}
          NATS_SUBSCRIBER_PASSWORD={{ printf "%q" .subscriber_password.Value | toJSON }}
          {{ end -}}
        EOT

        error_on_missing_key = true
      }

      dynamic "template" {
        for_each = ["common.conf", "single.conf"]

        content {
          destination = "local/${template.value}"
          data        = file("deploy/nats/${template.value}")
        }
      }

      resources {
        cpu    = 1000
        memory = 2048
      }
    }
  }
}
