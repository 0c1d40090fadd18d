// Machines in one subnet of the default VPC, with a network load balancer for the API.

import * as aws from "@pulumi/aws";
import { mergeOptions, type Resource } from "@pulumi/pulumi";
import { Cluster, MACHINE, type Result } from "./cluster";
import type { Port, Spec } from "./spec";

const ANYWHERE = ["0.0.0.0/0"];
const DEBIAN_ACCOUNT = "136693071363";
const PROTOCOLS = { tcp: "tcp", udp: "udp", ipip: "4", vrrp: "112" };

function range(it: Port): { protocol: string; fromPort: number; toPort: number } {
  return { protocol: PROTOCOLS[it.protocol], fromPort: it.port ?? 0, toPort: it.endPort ?? it.port ?? 0 };
}

export function onAws(spec: Spec): Result {
  const tags = { [`kubernetes.io/cluster/${spec.name}`]: "owned" };
  const availabilityZone = aws.getRegionOutput().region.apply((region) => `${region}a`);
  const subnet = aws.ec2.getSubnetOutput({ defaultForAz: true, availabilityZone });
  const filters = [{ name: "name", values: ["debian-13-amd64-*"] }];
  const ami = aws.ec2.getAmiOutput({ owners: [DEBIAN_ACCOUNT], mostRecent: true, filters });

  const egress = [{ protocol: "-1", fromPort: 0, toPort: 0, cidrBlocks: ANYWHERE }];
  const apiRanges = spec.apiPorts.map((port) => ({ protocol: "tcp", fromPort: port, toPort: port }));
  const front = new aws.ec2.SecurityGroup("api", {
    vpcId: subnet.vpcId,
    ingress: apiRanges.map((it) => ({ ...it, cidrBlocks: ANYWHERE })),
    egress,
  });
  const members = new aws.ec2.SecurityGroup("nodes", {
    vpcId: subnet.vpcId,
    ingress: [
      ...spec.memberPorts.map((it) => ({ ...range(it), self: true })),
      ...spec.publicPorts.map((it) => ({ ...range(it), cidrBlocks: ANYWHERE })),
      ...apiRanges.map((it) => ({ ...it, securityGroups: [front.id] })),
    ],
    egress,
    tags,
  });

  const balancer = new aws.lb.LoadBalancer("api", {
    loadBalancerType: "network",
    subnets: [subnet.id],
    securityGroups: [front.id],
  });
  const listeners = spec.apiPorts.map((port) => {
    const group = new aws.lb.TargetGroup(`api-${port}`, {
      port,
      protocol: "TCP",
      vpcId: subnet.vpcId,
      // Or a controller could not reach itself through the balancer.
      preserveClientIp: "false",
      healthCheck: { protocol: "TCP", interval: 10, healthyThreshold: 2, unhealthyThreshold: 2 },
    });
    const defaultActions = [{ type: "forward", targetGroupArn: group.arn }];
    const args = { loadBalancerArn: balancer.arn, port, protocol: "TCP", defaultActions };
    return { port, group, listener: new aws.lb.Listener(`api-${port}`, args) };
  });

  const cluster = new Cluster(spec, "aws", balancer.dnsName);
  for (const seat of spec.seats) {
    const named = { ...tags, Name: `${spec.name}-${seat.name}` };
    const volume = seat.volumeGb
      ? new aws.ebs.Volume(seat.name, { availabilityZone, size: seat.volumeGb, type: "gp3", tags: named })
      : undefined;
    const args: aws.ec2.InstanceArgs = {
      ami: ami.id,
      instanceType: seat.type ?? "t3.medium",
      subnetId: subnet.id,
      vpcSecurityGroupIds: [members.id],
      userData: cluster.userData(seat, volume?.id),
      // One hop keeps pods from the user-data.
      metadataOptions: { httpTokens: "required", httpPutResponseHopLimit: 1 },
      rootBlockDevice: { volumeSize: 30, volumeType: "gp3", encrypted: true },
      tags: named,
    };
    // A newer image must not replace every machine at once.
    const instance = new aws.ec2.Instance(seat.name, args, mergeOptions(MACHINE, { ignoreChanges: ["ami"] }));
    const parts: Resource[] = [];
    const dependsOn = listeners.map((it) => it.listener);
    for (const { port, group } of seat.isController ? listeners : []) {
      const target = { targetGroupArn: group.arn, targetId: instance.id };
      parts.push(new aws.lb.TargetGroupAttachment(`${seat.name}-${port}`, target, { dependsOn }));
    }
    if (volume) {
      // A mounted volume does not come loose. The instance's end frees it.
      const attachment = {
        deviceName: "/dev/sdf",
        instanceId: instance.id,
        volumeId: volume.id,
        skipDestroy: true,
      };
      parts.push(new aws.ec2.VolumeAttachment(seat.name, attachment));
    }
    cluster.add(seat, { id: instance.id, publicAddress: instance.publicIp }, parts);
  }
  return cluster.finish();
}
