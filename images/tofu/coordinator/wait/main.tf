# Holds back a coordinator's URL until it answers, so that what comes next can log in.

variable "url" {
  type = string
}

variable "machine" {
  description = "Ids that change when the machine is replaced."
  type        = list(string)
}

variable "seconds" {
  description = "How long to wait; 0 does not."
  type        = number
}

resource "terraform_data" "answered" {
  count            = var.seconds > 0 ? 1 : 0
  triggers_replace = var.machine

  provisioner "local-exec" {
    quiet       = true
    environment = { URL = var.url, LIMIT = var.seconds }
    # No secret is sent and nothing is trusted, so the certificate need not be checked.
    command = <<-END
      deadline=$(($(date +%s) + LIMIT))
      until curl -gfks --max-time 5 -o /dev/null "$URL/healthz"; do
        [ "$(date +%s)" -lt "$deadline" ] || {
          echo "no coordinator answers at $URL; the machine's console says why, unless allowed_cidrs keeps you out" >&2
          exit 1
        }
        sleep 2
      done
    END
  }
}

output "url" {
  value      = var.url
  depends_on = [terraform_data.answered]
}
