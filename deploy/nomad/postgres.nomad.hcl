# The store, on the client that has the host volume headrace-postgres.
# The Nomad variable nomad/jobs/headrace-postgres holds its first password, as the item `password`.

variable "driver" {
  description = "docker, or raw_exec where PostgreSQL is installed on the client."
  default     = "docker"
}

variable "image" {
  description = "For docker."
  default     = "postgres:17"
}

variable "programs" {
  description = "The folder of initdb and postgres."
  default     = "/usr/lib/postgresql/17/bin"
}

variable "user" {
  description = "Who runs it, and owns the volume."
  default     = "postgres"
}

variable "volume_path" {
  description = "Where the task sees the volume. For raw_exec, which mounts nothing, its path on the client."
  default     = "/srv/headrace/postgres"
}

variable "port" {
  default = 5432
}

variable "max_connections" {
  default = 300
}

job "headrace-postgres" {
  group "postgres" {
    network {
      port "postgres" {
        static = var.port
      }
    }

    volume "data" {
      type   = "host"
      source = "headrace-postgres"
    }

    service {
      provider = "nomad"
      name     = "headrace-postgres"
      port     = "postgres"

      check {
        type     = "tcp"
        interval = "5s"
        timeout  = "5s"
      }
    }

    task "postgres" {
      driver       = var.driver
      user         = var.user
      kill_signal  = "SIGINT" # SIGTERM would wait for every client to leave.
      kill_timeout = "30s"

      dynamic "config" {
        for_each = var.driver == "docker" ? [1] : []

        content {
          image        = var.image
          entrypoint   = ["/bin/sh", "${NOMAD_TASK_DIR}/start"]
          network_mode = "host"
          shm_size     = 268435456
        }
      }

      dynamic "config" {
        for_each = var.driver == "docker" ? [] : [1]

        content {
          command = "/bin/sh"
          args    = ["${NOMAD_TASK_DIR}/start"]
        }
      }

      dynamic "volume_mount" {
        for_each = var.driver == "docker" ? [1] : []

        content {
          volume      = "data"
          destination = var.volume_path
        }
      }

      env {
        PROGRAMS = var.programs
        VOLUME   = var.volume_path
      }

      template {
        destination = "secrets/password"
        change_mode = "noop"
        data        = "{{ with nomadVar `nomad/jobs/headrace-postgres` }}{{ .password }}{{ end }}"

        error_on_missing_key = true
      }

      template {
        destination = "local/start"
        data        = <<-EOT
          set -eu
          cd "$VOLUME"
          if [ ! -d data ]; then
            rm -rf new
            "$PROGRAMS/initdb" new --username=headrace --pwfile="$NOMAD_SECRETS_DIR/password" \
              --auth=scram-sha-256 --encoding=UTF8 --locale=C
            echo "host all all all scram-sha-256" >> new/pg_hba.conf
            echo "CREATE DATABASE headrace" | "$PROGRAMS/postgres" --single -D new postgres
            mv new data
          fi
          exec "$PROGRAMS/postgres" -D data -h "$NOMAD_IP_postgres" -p "$NOMAD_PORT_postgres" -k "" \
            --max_connections=${var.max_connections}
        EOT
      }

      resources {
        cpu    = 1000
        memory = 2048
      }
    }
  }
}
