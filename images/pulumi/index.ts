import * as pulumi from "@pulumi/pulumi";
import { onAws } from "./aws";
import { onHetzner } from "./hetzner";
import { type Pool, Spec } from "./spec";

const config = new pulumi.Config();
const cloud = config.require("cloud", { allowedValues: ["aws", "hetzner"] });
const pools = config.getObject<Record<string, Pool>>("pools") ?? {
  control: { count: 3 },
  workers: { count: 2, volumeGb: 50 },
};

const spec = new Spec(config.get("spec") ?? "cluster.yaml", pools);
export const { endpoint, kubeconfig, machines } = cloud === "aws" ? onAws(spec) : onHetzner(spec);
