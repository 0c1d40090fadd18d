// Runs the compiled Pulumi example once, with the cloud mocked and its commands run for real.
// Usage, in the example's folder: node THIS CLOUD. Prints the resources and the outputs as JSON.

const { execFileSync } = require("node:child_process");
const { createRequire } = require("node:module");

const load = createRequire(`${process.cwd()}/`);
const pulumi = load("@pulumi/pulumi");

const ANSWERS = { region: "eu-central-1", id: "found", vpcId: "vpc-1" };
const COMPUTED = { dnsName: "api.lab.test", ipv4: "192.0.2.1", arn: "arn" };
const resources = [];
const outputs = {};

function newResource({ type, name, inputs }) {
  resources.push({ type, name, inputs });
  const state = { ...inputs, ...COMPUTED, stdout: "" };
  // No machine boots here, so nothing would end the wait.
  if (type === "command:local:Command" && inputs.create && inputs.create !== "wait") {
    const [program, ...words] = inputs.interpreter;
    const env = { ...process.env, ...inputs.environment };
    state.stdout = execFileSync(program, [...words, inputs.create], { env, encoding: "utf8" });
  }
  return { id: `${1000 + resources.length}`, state };
}

async function main() {
  await pulumi.runtime.setMocks({ newResource, call: () => ANSWERS }, "muster-cluster", "test", false);
  pulumi.runtime.setConfig("muster-cluster:cloud", process.argv[2]);
  const { endpoint, kubeconfig } = load("./built/index.js");
  outputs.isSecret = await pulumi.isSecret(kubeconfig);
  pulumi.all({ endpoint, kubeconfig }).apply((values) => Object.assign(outputs, values));
  process.once("beforeExit", () => console.log(JSON.stringify({ resources, outputs })));
}

main();
