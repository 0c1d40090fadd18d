//! How far the distro's Helm controller has come with a chart.

use anyhow::Result;
use muster_common::digest::Sha256;
use serde_json::Value;

use super::Progress::{self, Done, Failed, Waiting};
use crate::kube::api::Api;
use crate::net::Request;

const PODS: &str = "/api/v1/namespaces/kube-system/pods";
const JOBS: &str = "/apis/batch/v1/namespaces/kube-system/jobs";

/// `None` if there is no object at `path`.
pub async fn progress(api: &mut Api<'_>, path: &str) -> Result<Option<Progress>> {
    let Some(chart) = api.call::<Value>(Request::get(path)).await? else { return Ok(None) };
    Ok(Some(if chart["kind"] == "Chart" { on_k0s(&chart) } else { on_k3s(api, &chart).await? }))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn condition<'a>(object: &'a Value, name: &str, status: &str) -> Option<&'a Value> {
    let conditions = object["status"]["conditions"].as_array()?;
    conditions.iter().find(|condition| condition["type"] == name && condition["status"] == status)
}

fn on_k0s(chart: &Value) -> Progress {
    let (spec, status) = (&chart["spec"], &chart["status"]);
    let hash = Sha256::of([text(&spec["releaseName"]), text(&spec["values"])].concat());
    let error = text(&status["error"]);
    // k0s may install once more before it sees its own success, and never clears that error.
    let repeated = status["releaseName"] == spec["releaseName"] && error.contains("cannot re-use a name");
    match if repeated { "" } else { error } {
        _ if status["valuesHash"] != hash.to_string() => {
            Waiting("k0s is installing it, and waits up to 10 minutes for its pods".to_owned())
        }
        "" if status["namespace"] != spec["namespace"] => Failed(format!(
            "it is installed in the namespace {}, and Helm cannot move a release",
            text(&status["namespace"])
        )),
        "" => Done,
        error if error.contains("can't locate chart") && text(&spec["chartName"]).starts_with("muster-") => {
            Failed(format!(
                "{error}; k0s reads a repository only when it starts, so if the chart is there now, restart \
                 k0scontroller on each controller, or give the archive's URL as `chart`"
            ))
        }
        error => Failed(error.to_owned()),
    }
}

async fn on_k3s(api: &mut Api<'_>, chart: &Value) -> Result<Progress> {
    let name = format!("helm-install-{}", text(&chart["metadata"]["name"]));
    let job: Value = api.call(Request::get(format!("{JOBS}/{name}"))).await?.unwrap_or_default();
    // The limit differs with each revision of the chart, so this Job is an earlier one's, or absent.
    if job["spec"]["backoffLimit"] != chart["spec"]["backOffLimit"] {
        return Ok(match condition(chart, "Failed", "True") {
            Some(failed) => Failed(text(&failed["message"]).to_owned()),
            None => Waiting("k3s has not begun to install it".to_owned()),
        });
    }
    if condition(&job, "Complete", "True").is_some() {
        return Ok(Done);
    }
    let selector = format!("batch.kubernetes.io/controller-uid%3D{}", text(&job["metadata"]["uid"]));
    let pods: Value =
        api.call(Request::get(format!("{PODS}?labelSelector={selector}"))).await?.unwrap_or_default();
    let pod = &pods["items"][0];
    let helm = &pod["status"]["containerStatuses"][0];
    if let Some(unscheduled) = condition(pod, "PodScheduled", "False") {
        let hint = "; if it is the pod network or cloud controller, give it `bootstrap: true`";
        let hint = if chart["spec"]["bootstrap"] == true { "" } else { hint };
        return Ok(Waiting(format!(
            "no Node takes the Job {name} ({}){hint}",
            text(&unscheduled["message"])
        )));
    }
    if text(&helm["state"]["waiting"]["reason"]).contains("Image") {
        return Ok(Failed(format!(
            "the Job {name} cannot start: {}",
            text(&helm["state"]["waiting"]["message"])
        )));
    }
    let ended = ["state", "lastState"]
        .into_iter()
        .find_map(|run| Some((run, helm[run]["terminated"]["exitCode"].as_i64()?)));
    let Some((run, 1..)) = ended else { return Ok(Waiting(format!("the Job {name} is installing it"))) };
    let previous = run == "lastState";
    let path = format!("{PODS}/{}/log?tailLines=40&previous={previous}", text(&pod["metadata"]["name"]));
    let log = api.send(Request::get(path)).await.map(|answer| answer.body).unwrap_or_default();
    let log = String::from_utf8_lossy(&log);
    let error = log.lines().rfind(|line| line.starts_with("Error:")).unwrap_or("Helm fails");
    Ok(Failed(format!("{error}; see `kubectl -n kube-system logs job/{name}`")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn k0s_is_believed_only_about_the_present_values() {
        let spec = json!({"releaseName": "a", "values": "b", "namespace": "n", "chartName": "oci://r/a"});
        let (now, before) = (Sha256::of("ab").to_string(), Sha256::of("a").to_string());
        let reused = "cannot re-use a name that is still in use";
        for (status, expected) in [
            (json!({"valuesHash": now, "error": reused}), "Failed"),
            (json!({"valuesHash": now, "error": reused, "releaseName": "a", "namespace": "n"}), "Done"),
            (json!(null), "Waiting"),
            (json!({"valuesHash": before, "namespace": "n"}), "Waiting"),
            (json!({"valuesHash": before, "error": "old"}), "Waiting"),
            (json!({"valuesHash": now, "error": "no"}), "Failed(\"no\")"),
            (
                json!({"valuesHash": now, "namespace": "other"}),
                "Failed(\"it is installed in the namespace other",
            ),
            (json!({"valuesHash": now, "namespace": "n"}), "Done"),
        ] {
            let found = format!("{:?}", on_k0s(&json!({"spec": spec, "status": status})));
            assert!(found.starts_with(expected), "{found}");
        }
    }
}
