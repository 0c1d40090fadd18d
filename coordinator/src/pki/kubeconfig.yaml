apiVersion: v1
kind: Config
current-context: "{cluster}"
contexts:
  - name: "{cluster}"
    context:
      cluster: "{cluster}"
      user: "{cluster}-admin"
clusters:
  - name: "{cluster}"
    cluster:
      server: https://{server}
      certificate-authority-data: {ca}
users:
  - name: "{cluster}-admin"
    user:
      client-certificate-data: {certificate}
      client-key-data: {key}
