// Runs the script that the OpenTofu modules use too. Values reach it as JSON, never in a command line.

import { execFileSync } from "node:child_process";
import { local } from "@pulumi/command";
import * as pulumi from "@pulumi/pulumi";

// Relative, so that the state is the same wherever the project is checked out.
const GLUE = "../tofu/glue.sh";

/** For a step that only answers, and so also runs in a preview. */
export function ask<Answer>(step: string, request: object): Answer {
  const input = JSON.stringify(request);
  return JSON.parse(execFileSync("sh", [GLUE, step], { input, encoding: "utf8", stdio: "pipe" }));
}

export interface Steps {
  create?: string;
  delete?: string;
  /** A change to one of these deletes the resource, and then creates it again. */
  triggers?: pulumi.Input<string>[];
}

/** For steps that belong to the life of a resource. */
export function resource(
  name: string,
  steps: Steps,
  request: pulumi.Input<object>,
  options: pulumi.CustomResourceOptions = {},
): local.Command {
  const args: local.CommandArgs = {
    interpreter: ["sh", GLUE],
    create: steps.create,
    delete: steps.delete,
    triggers: steps.triggers,
    environment: { MUSTER_REQUEST: pulumi.jsonStringify(request) },
    addPreviousOutputInEnv: false,
    // Answers may be secret. Progress and errors are on stderr.
    logging: local.Logging.Stderr,
  };
  return new local.Command(name, args, { deleteBeforeReplace: true, ...options });
}
