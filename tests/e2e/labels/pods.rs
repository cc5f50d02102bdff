//! Pod objects on a real API server, read with the rights that the chart grants.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::{busy_in, configuration, id, named, stored_series, wait_for_series};
use crate::harness::{Agent, Cgroup, Kubernetes, hotspur, run, wait_until};

const NODE: &str = "node-1";

/// Creates a pod of the Deployment `web`, and returns its uid.
fn create_pod(cluster: &Kubernetes, name: &str, node: &str) -> String {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d9c", "uid": "1", "controller": true});
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"pod-template-hash": "5d9c"}, "ownerReferences": [owner]},
        "spec": {"nodeName": node, "containers": [{"name": "server", "image": "none"}]},
    });
    cluster.apply(&pod.to_string());
    run(cluster.kubectl().args(["get", "pod", name, "--output=jsonpath={.metadata.uid}"]))
}

/// As the kubelet would.
fn report_container(cluster: &Kubernetes, pod: &str, id: &str) {
    let container = json!({"name": "server", "containerID": format!("containerd://{id}")});
    let status = json!({"status": {"containerStatuses": [container]}}).to_string();
    run(cluster.kubectl().args(["patch", "pod", pod, "--subresource=status", "--type=merge", "--patch", &status]));
}

#[test]
fn a_pod_labels_the_processes_in_its_cgroup_through_changes_and_an_outage() {
    let mut cluster = Kubernetes::start();
    let chart = Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy/helm/hotspur");
    run(cluster.helm().args(["install", "hotspur", "--namespace=profiling", "--create-namespace"]).arg(chart));
    let (token_file, ca_file) = (cluster.token_file("profiling", "hotspur"), cluster.ca_file());
    let (root, a, b) = (Cgroup::new(), id("1a"), id("2b"));
    let labels = |id: &str, pod: &str, service: &str| {
        format!("container=server container_id={id} namespace=default pod={pod} service_name={service} workload=web")
    };

    let uid = create_pod(&cluster, "listed", NODE);
    create_pod(&cluster, "elsewhere", "node-2");
    report_container(&cluster, "listed", &a);
    let slice = named(&root, &format!("kubepods-besteffort-pod{}.slice", uid.replace('-', "_")));
    let scope = named(&slice, &format!("cri-containerd-{a}.scope"));
    let listed = busy_in(&scope);
    let mut in_pod = hotspur();
    in_pod.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("KUBERNETES_SERVICE_PORT", cluster.port.to_string());
    in_pod.env("NODE_NAME", NODE);
    let keys = format!("kubernetes: {{node: ${{NODE_NAME}}, token_file: {token_file:?}, ca_file: {ca_file:?}}}");
    let agent = Agent::start_with(in_pod, &configuration(&root, &keys));
    let metric = |name: &str| agent.metrics().sum(&format!("hotspur_kubernetes_{name}"), &[]);
    wait_for_series(&agent, &listed, &labels(&a, "listed", "web"));
    assert_eq!([metric("pods"), metric("lists_total"), metric("errors_total")], [1.0, 1.0, 0.0]);

    run(cluster.kubectl().args(["label", "pod", "listed", "app.kubernetes.io/name=shop"]));
    wait_for_series(&agent, &listed, &labels(&a, "listed", "shop"));
    drop(listed);

    // The agent loses the server, and then its token, so that it misses this pod's creation.
    let token = fs::read(&token_file).unwrap();
    fs::write(&token_file, "expired").unwrap();
    cluster.stop_server();
    wait_until("the outage to show", || metric("up") == 0.0 && metric("errors_total") > 0.0);
    let during = busy_in(&scope);
    wait_for_series(&agent, &during, &labels(&a, "listed", "shop"));
    drop(during);
    cluster.start_server();
    let pod = named(&root, &format!("pod{}", create_pod(&cluster, "missed", NODE)));
    report_container(&cluster, "missed", &b);
    let container = named(&pod, &b);
    let missed = busy_in(&container);
    let unlabelled = format!("container_id={b} service_name=split");
    wait_for_series(&agent, &missed, &unlabelled);
    assert_eq!(stored_series(&agent, &missed), [unlabelled].into());

    fs::write(&token_file, token).unwrap();
    wait_for_series(&agent, &missed, &labels(&b, "missed", "web"));
    run(cluster.kubectl().args(["delete", "pod", "listed", "--force"]));
    wait_until("the deletion to show", || metric("up") == 1.0 && metric("pods") == 1.0);

    run(cluster.kubectl().args(["create", "serviceaccount", "stranger"]));
    let stranger = cluster.token_file("default", "stranger");
    let keys = format!(
        "kubernetes: {{node: {NODE}, url: {:?}, token_file: {stranger:?}, ca_file: {ca_file:?}}}",
        cluster.url()
    );
    let mut refused =
        Agent::start(&configuration(&root, &format!("{keys}\ninclude: [{{labels: {{namespace: default}}}}]")));
    refused.process.wait_for_line("403 Forbidden; allow the service account to list and watch pods");
    wait_for_series(&refused, &missed, &format!("container_id={b} service_name=split"));
}
