// Machines on a private network, with a load balancer for the API.

import * as hcloud from "@pulumi/hcloud";
import type * as pulumi from "@pulumi/pulumi";
import { Cluster, MACHINE, type Result } from "./cluster";
import type { Spec } from "./spec";

const LOCATION = "fsn1";
const NETWORK_ZONE = "eu-central";
const NODE_RANGE = "10.0.0.0/16";

function idOf(resource: pulumi.CustomResource): pulumi.Output<number> {
  return resource.id.apply(Number);
}

export function onHetzner(spec: Spec): Result {
  const network = new hcloud.Network(spec.name, { ipRange: NODE_RANGE });
  const networkId = idOf(network);
  const subnetArgs = { networkId, type: "cloud", networkZone: NETWORK_ZONE, ipRange: NODE_RANGE };
  const subnet = new hcloud.NetworkSubnet(spec.name, subnetArgs);
  const spread = new hcloud.PlacementGroup(`${spec.name}-controllers`, { type: "spread" });
  // It filters only the public side, so the cluster's own ports need no rule.
  const firewall = new hcloud.Firewall(spec.name, {
    rules: spec.publicPorts.map(({ protocol, port }) => ({
      direction: "in",
      protocol,
      port: `${port}`,
      sourceIps: ["0.0.0.0/0", "::/0"],
    })),
  });

  const balancer = new hcloud.LoadBalancer(`${spec.name}-api`, {
    loadBalancerType: "lb11",
    location: LOCATION,
  });
  const loadBalancerId = idOf(balancer);
  const front = [
    new hcloud.LoadBalancerNetwork("api", { loadBalancerId, subnetId: subnet.id }),
    ...spec.apiPorts.map((port) => {
      const service = {
        loadBalancerId: balancer.id,
        protocol: "tcp",
        listenPort: port,
        destinationPort: port,
      };
      return new hcloud.LoadBalancerService(`api-${port}`, service);
    }),
  ];

  const nodeIPs = Object.keys(spec.pools).map((pool) => [`pools.${pool}.nodeIP.cidr`, NODE_RANGE]);
  const cluster = new Cluster(spec, "hetzner", balancer.ipv4, Object.fromEntries(nodeIPs));
  for (const seat of spec.seats) {
    const name = `${spec.name}-${seat.name}`;
    const volume = seat.volumeGb
      ? new hcloud.Volume(seat.name, { name, location: LOCATION, size: seat.volumeGb })
      : undefined;
    const args: hcloud.ServerArgs = {
      name,
      serverType: seat.type ?? "cx23",
      image: "debian-13",
      location: LOCATION,
      firewallIds: [idOf(firewall)],
      placementGroupId: seat.isController ? idOf(spread) : undefined,
      networks: [{ networkId, aliasIps: [] }],
      userData: cluster.userData(seat, volume?.id),
    };
    const server = new hcloud.Server(seat.name, args, { ...MACHINE, dependsOn: subnet });
    const serverId = idOf(server);
    const parts: pulumi.Resource[] = [];
    if (seat.isController) {
      const target = { type: "server", loadBalancerId, serverId, usePrivateIp: true };
      parts.push(new hcloud.LoadBalancerTarget(seat.name, target, { dependsOn: front }));
    }
    if (volume) {
      parts.push(
        new hcloud.VolumeAttachment(seat.name, { volumeId: idOf(volume), serverId, automount: false }),
      );
    }
    cluster.add(seat, { id: server.id, publicAddress: server.ipv4Address }, parts);
  }
  return cluster.finish();
}
