//! What all of hotspur's HTTP clients have in common.

use std::error::Error;
use std::time::Duration;

use reqwest::ClientBuilder;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub fn builder() -> ClientBuilder {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it builds without cmake")]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
    ClientBuilder::new().user_agent(concat!("hotspur/", env!("CARGO_PKG_VERSION"))).connect_timeout(CONNECT_TIMEOUT)
}

pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    root.to_string().split(" (os error ").next().unwrap_or_default().into()
}
