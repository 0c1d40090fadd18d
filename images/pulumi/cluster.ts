// The cloud-neutral half: the cluster's life on the coordinator, and each machine's seat in it.

import * as pulumi from "@pulumi/pulumi";
import { ask, resource } from "./glue";
import type { Seat, Spec } from "./spec";

const KUBECONFIG_DAYS = 30;

/** Each run fetches user-data with an unspent token, which only a replacement is to get. */
export const MACHINE: pulumi.CustomResourceOptions = {
  deleteBeforeReplace: true,
  ignoreChanges: ["userData"],
};

export interface Machine {
  id: pulumi.Output<string>;
  publicAddress: pulumi.Output<string>;
}

export interface Result {
  endpoint: pulumi.Output<string>;
  kubeconfig: pulumi.Output<string>;
  machines: Record<string, Machine>;
}

/** A name alone may mean another cluster, on another coordinator or at another time. */
interface Handle {
  cluster: string;
  created: string;
}

export class Cluster {
  private readonly handle: pulumi.Output<Handle>;
  private readonly seats: pulumi.Resource[] = [];
  private readonly machines: Record<string, Machine> = {};

  constructor(
    private readonly spec: Spec,
    private readonly platform: "aws" | "hetzner",
    private readonly endpoint: pulumi.Output<string>,
    settings: Record<string, string> = {},
  ) {
    const cluster = spec.name;
    const request = { cluster, spec: spec.file, set: { ...spec.counts, ...settings, endpoint } };
    const once = { ignoreChanges: ["environment"] };
    const creation = resource("creation", { create: "create", triggers: [cluster] }, request, once);
    const found = resource("found", { create: "find", triggers: [creation.id] }, { cluster }, once);
    const handle = found.stdout.apply((text): Handle => ({ cluster, created: JSON.parse(text).created }));
    const change = handle.apply((it) => ({ ...it, ...request, digest: spec.digest }));
    const applied = resource("spec", { create: "apply" }, change);
    // So that a run which fails before `finish` can still be destroyed whole.
    const ownership = resource("ownership", { delete: "delete", triggers: [found.id] }, handle);
    this.handle = pulumi.all([handle, applied.stdout, ownership.id]).apply(([it]) => it);
  }

  userData(seat: Seat, volume?: pulumi.Output<string>): pulumi.Output<string> {
    const { name, pool } = seat;
    const request = pulumi.all([this.handle, volume]).apply(([handle, id]) => ({
      ...handle,
      name,
      pool,
      platform: this.platform,
      vars: id ? { volume: id } : {},
    }));
    return pulumi.secret(request.apply((it) => ask<{ userData: string }>("user-data", it).userData));
  }

  /** The node is drained, and its seat freed, before the machine or one of its `parts` goes. */
  add(seat: Seat, machine: Machine, parts: pulumi.Resource[]): void {
    const request = this.handle.apply((it) => ({ ...it, name: seat.name }));
    const steps = { delete: "remove", triggers: [machine.id] };
    this.seats.push(resource(`seat-${seat.name}`, steps, request, { dependsOn: parts }));
    this.machines[seat.name] = machine;
  }

  finish(): Result {
    const afterSeats = { dependsOn: this.seats };
    // Deleted first, or the last controllers could not leave without costing the quorum.
    const created = this.handle.apply((it) => it.created);
    resource("teardown", { delete: "delete" }, { cluster: this.spec.name, created }, afterSeats);
    const ids = Object.values(this.machines).map((machine) => machine.id);
    const waiting = this.handle.apply((it) => ({ ...it, whole: true, digest: this.spec.digest, ids }));
    const ready = resource("ready", { create: "wait" }, waiting, afterSeats);

    // Each fetch gives another, so one is kept until half of its time has passed.
    const request = pulumi
      .all([this.handle, ready.stdout])
      .apply(([it]) => ({ ...it, days: KUBECONFIG_DAYS }));
    const period = request.apply((it) => ask<{ period: string }>("find", it).period);
    const steps = { create: "kubeconfig", triggers: [period, this.endpoint] };
    const fetched = resource("kubeconfig", steps, request, { additionalSecretOutputs: ["stdout"] });
    const kubeconfig = pulumi.secret(fetched.stdout.apply((text): string => JSON.parse(text).kubeconfig));
    return { endpoint: this.endpoint, kubeconfig, machines: this.machines };
  }
}
