//! The chart and the sidecar example, before a real API server.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{documented_capabilities, example_container, in_checkout, object, sidecar_example};
use crate::harness::{Kubernetes, hotspur, run};

/// Stands in for the Prometheus operator's, and so checks nothing below `spec`.
const POD_MONITORS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: podmonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: PodMonitor, plural: podmonitors}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, properties: {spec: {x-kubernetes-preserve-unknown-fields: true}}}}
";

/// What the agent makes of a ConfigMap, with the variables that its container has.
fn effective_configuration(manifests: &str, container: &Value) -> Value {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("hotspur.yaml");
    fs::write(&file, object(manifests, "ConfigMap")["data"]["hotspur.yaml"].as_str().unwrap()).unwrap();
    let variables =
        container["env"].as_array().unwrap().iter().map(|variable| (variable["name"].as_str().unwrap(), "x"));
    let effective = run(hotspur().env_clear().envs(variables).args(["run", "--check", "--config"]).arg(file));
    yaml_serde::from_str(&effective).unwrap()
}

#[test]
fn the_api_server_and_the_agent_accept_the_chart_and_the_example() {
    let cluster = Kubernetes::start();
    cluster.apply(&sidecar_example());
    assert_eq!(effective_configuration(&sidecar_example(), &example_container())["listen"], "0.0.0.0:7275");

    cluster.apply(POD_MONITORS);
    run(cluster.kubectl().args(["wait", "--for=condition=Established", "crd", "--all"]));
    let install = |release: &str, values: Value| {
        let (chart, values) = (in_checkout("deploy/helm/hotspur"), format!("--set-json={values}"));
        let manifests = run(cluster.helm().args(["template", release, &values]).arg(chart));
        cluster.apply(&manifests);
        let container = object(&manifests, "DaemonSet")["spec"]["template"]["spec"]["containers"][0].take();
        assert_eq!(container["image"], example_container()["image"]);
        assert_eq!(container["securityContext"]["capabilities"]["add"], json!(documented_capabilities()));
        (effective_configuration(&manifests, &container), manifests)
    };

    let (configuration, manifests) = install("hotspur", json!({}));
    assert!(configuration["token_file"].is_null() && !manifests.contains("PodMonitor"));
    assert!(!manifests.contains("seLinuxOptions"));
    let pod = &object(&manifests, "DaemonSet")["spec"]["template"]["spec"];
    assert_eq!(pod["nodeSelector"], json!({"kubernetes.io/os": "linux"}));
    let nodes = &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(nodes["nodeSelectorTerms"][0]["matchExpressions"][0]["values"], json!(["amd64", "arm64"]));

    let (configuration, manifests) = install(
        "everything",
        json!({
            "config": {"interval": "1m", "storage": {"max_size": 2_147_483_648_u64}},
            "listen": {"address": "[::]", "port": 8080},
            "token": {"secretName": "hush"},
            "storage": {"hostPath": "/var/lib/hotspur"},
            "podMonitor": {"enabled": true, "labels": {"release": "prometheus"}},
            "env": [{"name": "REGION", "value": "north"}],
            "extraVolumes": [{"name": "keys", "secret": {"secretName": "keys"}}],
            "extraVolumeMounts": [{"name": "keys", "mountPath": "/keys"}],
            "seLinuxType": "spc_t",
            "podLabels": {"team": "sre"},
            "podAnnotations": {"note": "true"},
        }),
    );
    assert_eq!(configuration["listen"], "[::]:8080");
    assert_eq!(configuration["token_file"], "/etc/hotspur-token/token");
    assert_eq!(configuration["storage"], json!({"directory": "/var/lib/hotspur", "max_size": "2GiB"}));
    let endpoint = &object(&manifests, "PodMonitor")["spec"]["podMetricsEndpoints"][0];
    assert_eq!(endpoint["authorization"]["credentials"], json!({"name": "hush", "key": "token"}));
    let stored = run(cluster.kubectl().args(["get", "daemonset", "everything-hotspur", "--output=json"]));
    let pod = &serde_json::from_str::<Value>(&stored).unwrap()["spec"]["template"]["spec"];
    assert_eq!(pod["securityContext"]["seLinuxOptions"], json!({"type": "spc_t"}));
    // A container's own options would replace the pod's.
    assert!(pod["containers"][0]["securityContext"]["seLinuxOptions"].is_null());
}
