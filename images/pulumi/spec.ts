// What a spec and the stack's pools come to. It needs no coordinator.

import { ask } from "./glue";

export interface Pool {
  count: number;
  /** An instance type or a server type. */
  type?: string;
  /** Gives each machine a volume, whose id the spec has as `vars.volume`. */
  volumeGb?: number;
}

export interface Port {
  protocol: "tcp" | "udp" | "ipip" | "vrrp";
  port?: number;
  endPort?: number;
  from: "clients" | "nodes" | "controllers" | "workers";
  to: "nodes" | "controllers" | "workers" | "datastore";
  purpose: string;
}

export interface Seat extends Pool {
  name: string;
  pool: string;
  isController: boolean;
}

interface Outline {
  name: string;
  digest: string;
  pools: { name: string; role: string }[];
  ports: Port[];
}

export class Spec {
  readonly name: string;
  /** It changes with the file and with all that the file refers to. */
  readonly digest: string;
  readonly counts: Record<string, string>;
  readonly seats: Seat[];
  /** What the load balancer forwards to the controllers. */
  readonly apiPorts: number[];
  /** What nodes open to one another, and to anyone. Node ports stay closed. */
  readonly memberPorts: Port[];
  readonly publicPorts: Port[];

  constructor(
    readonly file: string,
    readonly pools: Record<string, Pool>,
  ) {
    const entries = Object.entries(pools);
    this.counts = Object.fromEntries(entries.map(([pool, { count }]) => [`pools.${pool}.count`, `${count}`]));
    const answer = ask<{ json: string }>("outline", { spec: file, set: this.counts });
    const { name, digest, ports, pools: inSpec }: Outline = JSON.parse(answer.json);
    this.name = name;
    this.digest = digest;
    this.seats = entries.flatMap(([pool, size]) =>
      Array.from({ length: size.count }, (_, index) => ({
        ...size,
        name: `${pool}-${index + 1}`,
        pool,
        isController: inSpec.some((it) => it.name === pool && it.role !== "worker"),
      })),
    );
    const isApi = (it: Port): boolean =>
      it.purpose === "konnectivity" || (it.from === "clients" && it.to === "controllers");
    this.apiPorts = [...new Set(ports.filter(isApi).flatMap((it) => it.port ?? []))];
    this.memberPorts = distinct(ports.filter((it) => it.from !== "clients" && it.to !== "datastore"));
    this.publicPorts = distinct(ports.filter((it) => it.from === "clients" && !isApi(it) && !it.endPort));
  }
}

function distinct(ports: Port[]): Port[] {
  return [...new Map(ports.map((it) => [`${it.protocol} ${it.port} ${it.endPort}`, it])).values()];
}
