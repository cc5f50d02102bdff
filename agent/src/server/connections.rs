//! Accepts connections, within bounds that `axum::serve` lacks: clients must not use up the descriptors that sampling
//! needs, nor keep others out for ever.

use std::net::IpAddr;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::Request;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::timeout;

const MAX_CONNECTIONS: usize = 64;
/// For the request line and the headers; no route reads a body.
const MAX_REQUEST_SIZE: usize = 32 << 10;
const REQUEST_DEADLINE: Duration = Duration::from_secs(10);
/// The longest profile, and a minute to read it.
const RESPONSE_DEADLINE: Duration = Duration::from_secs(super::MAX_SECONDS + 60);

/// In each request's extensions: the address of this machine to which it was sent.
#[derive(Clone, Copy)]
pub struct LocalAddress(pub IpAddr);

/// Serves until `stop` is ready, then finishes the open connections.
pub async fn serve(mut listener: TcpListener, routes: Router, stop: impl Future<Output = ()>) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(REQUEST_DEADLINE)
        .max_buf_size(MAX_REQUEST_SIZE)
        .keep_alive(false);
    let mut connections = JoinSet::new();
    let mut stop = std::pin::pin!(stop);
    loop {
        tokio::select! {
            () = &mut stop => break,
            Some(_) = connections.join_next() => {}
            (stream, _) = Listener::accept(&mut listener), if connections.len() < MAX_CONNECTIONS => {
                let Ok(local) = stream.local_addr() else { continue };
                let routes = TowerToHyperService::new(routes.clone());
                let service = service_fn(move |mut request: Request<_>| {
                    request.extensions_mut().insert(LocalAddress(local.ip()));
                    routes.call(request)
                });
                let connection = http.serve_connection(TokioIo::new(stream), service);
                connections.spawn(timeout(RESPONSE_DEADLINE, connection));
            }
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}
