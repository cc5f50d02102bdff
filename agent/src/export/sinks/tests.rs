use std::sync::Mutex;
use std::time::SystemTime;

use axum::extract::Path;
use axum::routing::post;
use hotspur_memory::MemoryBudget;
use hotspur_profile::Profile;
use hotspur_profile::examples::profile;

use super::*;
use crate::export::{Metrics, ProfileStore};

#[tokio::test]
async fn sinks_can_be_replaced_without_a_loss_or_a_repeat() {
    let received = Arc::new(Mutex::new(Vec::new()));
    let log = received.clone();
    let accept = async move |Path(route): Path<String>| log.lock().unwrap().push(route);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/{route}", post(accept))).into_future());
    let sink = |name: &str, rest: &str| -> config::Sink {
        yaml_serde::from_str(&format!("{{kind: http, name: {name}, url: http://{address}/{rest}}}")).unwrap()
    };
    let requests = async |count| {
        let deadline = Instant::now() + Duration::from_secs(120);
        while received.lock().unwrap().len() < count && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };

    let (folder, metrics) = (tempfile::tempdir().unwrap(), Metrics::example());
    let mut storage =
        ProfileStore::open(folder.path(), 1 << 20, metrics.storage.clone(), &MemoryBudget::unlimited()).unwrap();
    let mut sinks = SinkSet::new(storage.catalog(), metrics.sinks.clone());
    let mut store = |second| {
        let start = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(second));
        storage.store(&[Profile { start, ..profile(&[("main", 1)]) }]);
    };
    store(1);
    sinks.configure(&[sink("moved", "old"), sink("removed", "removed")]).unwrap();
    requests(2).await;

    let error = sinks.configure(&[sink("bad", "bad, bearer_token_file: /nonexistent")]).unwrap_err();
    assert!(error.to_string().contains("/nonexistent"), "{error}");
    assert_eq!(Vec::from_iter(sinks.board().statuses().into_iter().map(|sink| sink.name)), ["moved", "removed"]);

    sinks.configure(&[sink("moved", "new"), sink("added", "added")]).unwrap();
    store(2);
    sinks.drain(Duration::from_secs(120), std::future::pending()).await;
    received.lock().unwrap().sort();
    assert_eq!(*received.lock().unwrap(), ["added", "added", "new", "old", "removed"]);
    let scrape = metrics.render().unwrap();
    assert!(scrape.contains("hotspur_sink_profiles_sent_total{sink=\"moved\"} 2") && !scrape.contains("removed"));
}
