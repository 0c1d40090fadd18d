"""Every flag of `k3s server` and `k3s agent`."""

from standin.flags import declare

COMMON = declare(
    string="""
        bind-address config container-runtime-endpoint data-dir default-runtime flannel-cni-conf
        flannel-conf flannel-iface image-credential-provider-bin-dir
        image-credential-provider-config image-service-endpoint log node-name pause-image
        private-registry resolv-conf server snapshotter token token-file vmodule vpn-auth
        vpn-auth-file
    """,
    bool="""
        alsologtostderr debug disable-default-registry-endpoint docker enable-pprof nonroot-devices
        prefer-bundled-bin protect-kernel-defaults rootless selinux with-node-id
    """,
    int="""
        lb-server-port v
    """,
    list="""
        airgap-extra-registry kube-proxy-arg kubelet-arg node-external-dns node-external-ip
        node-internal-dns node-ip node-label node-taint
    """,
)

AGENT = COMMON | declare(bool="disable-apiserver-lb")

SERVER = COMMON | declare(
    string="""
        advertise-address agent-token agent-token-file apiserver-bind-address cluster-domain
        cluster-reset-restore-path datastore-cafile datastore-certfile datastore-endpoint
        datastore-keyfile default-local-storage-path egress-selector-mode etcd-s3-access-key
        etcd-s3-bucket etcd-s3-bucket-lookup-type etcd-s3-config-secret etcd-s3-endpoint
        etcd-s3-endpoint-ca etcd-s3-folder etcd-s3-proxy etcd-s3-region etcd-s3-secret-key
        etcd-s3-session-token etcd-s3-timeout etcd-snapshot-dir etcd-snapshot-name
        etcd-snapshot-reconcile-interval etcd-snapshot-schedule-cron flannel-backend helm-job-image
        secrets-encryption-provider service-node-port-range servicelb-namespace
        system-default-registry write-kubeconfig write-kubeconfig-group write-kubeconfig-mode
        write-kubeconfig-name
    """,
    bool="""
        cluster-init cluster-reset disable-agent disable-apiserver disable-cloud-controller
        disable-controller-manager disable-etcd disable-helm-controller disable-kube-proxy
        disable-network-policy disable-scheduler embedded-registry etcd-disable-snapshots
        etcd-expose-metrics etcd-s3 etcd-s3-insecure etcd-s3-skip-ssl-verify etcd-snapshot-compress
        flannel-external-ip flannel-ipv6-masq kine-tls secrets-encryption supervisor-metrics
        tls-san-security
    """,
    int="""
        advertise-port apiserver-port etcd-s3-retention etcd-snapshot-retention https-listen-port
        supervisor-port
    """,
    list="""
        cluster-cidr cluster-dns disable etcd-arg helm-controller-arg kube-apiserver-arg
        kube-cloud-controller-arg kube-cloud-controller-manager-arg kube-controller-arg
        kube-controller-manager-arg kube-scheduler-arg service-cidr tls-san
    """,
)

SHORT = {"c": "config", "d": "data-dir", "i": "node-ip", "l": "log", "s": "server", "t": "token"}

# Accepting these without acting on them would let a test pass for the wrong reason.
SNAPSHOT = declare(
    string="config data-dir dir etcd-server etcd-snapshot-dir name node-name",
    bool="debug etcd-s3 etcd-snapshot-compress",
)

NOT_MODELED = {
    "container-runtime-endpoint",
    "disable-apiserver",
    "disable-etcd",
    "docker",
    "rootless",
    "with-node-id",
}
