//! A collector for the `http` sink that answers as a test tells it to.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use super::{DeliveredTotals, EAGER, free_address, nanoseconds, sum};
use crate::harness::DecodedProfile;

#[derive(Clone)]
pub struct ReceivedRequest {
    pub target: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub profile: DecodedProfile,
    pub at: Instant,
}

impl ReceivedRequest {
    pub fn has(&self, leaf: &str) -> bool {
        self.profile.stacks.iter().any(|stack| stack.leaf() == leaf)
    }
}

#[derive(Clone, PartialEq)]
pub enum Reply {
    Status(u16),
    /// A status, a header line and a body.
    Full(u16, &'static str, String),
    /// Holds the connection, and never answers.
    Silence,
    /// Keeps the profile, but the answer is lost.
    HangUp,
}

pub const OK: Reply = Reply::Status(200);

struct ServerState {
    script: Box<dyn FnMut(&ReceivedRequest) -> Reply + Send>,
    log: Vec<(ReceivedRequest, Reply)>,
    is_up: bool,
}

pub struct Server {
    pub address: SocketAddr,
    state: Arc<Mutex<ServerState>>,
}

impl Server {
    pub fn start(script: impl FnMut(&ReceivedRequest) -> Reply + Send + 'static) -> Self {
        Self::at(free_address(), script)
    }

    pub fn at(address: SocketAddr, script: impl FnMut(&ReceivedRequest) -> Reply + Send + 'static) -> Self {
        let state = Arc::new(Mutex::new(ServerState { script: Box::new(script), log: Vec::new(), is_up: true }));
        let (listener, shared) =
            (crate::harness::wait_for("the port", || TcpListener::bind(address).ok()), state.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| shared.lock().unwrap().is_up) {
                let state = shared.clone();
                thread::spawn(move || serve(&stream, &state));
            }
        });
        Self { address, state }
    }

    pub fn answer_with(&self, reply: Reply) {
        self.state.lock().unwrap().script = Box::new(move |_| reply.clone());
    }

    /// A list of one eager sink that sends here, with more keys.
    pub fn sinks(&self, keys: &str) -> String {
        format!("[{{kind: http, url: http://{}, {EAGER}, {keys}}}]", self.address)
    }

    pub fn requests(&self) -> Vec<ReceivedRequest> {
        self.state.lock().unwrap().log.iter().map(|(request, _)| request.clone()).collect()
    }

    pub fn kept(&self) -> Vec<ReceivedRequest> {
        let log = &self.state.lock().unwrap().log;
        log.iter()
            .filter(|(_, reply)| [OK, Reply::HangUp].contains(reply))
            .map(|(request, _)| request.clone())
            .collect()
    }

    pub fn totals(&self) -> DeliveredTotals {
        sum(self.kept().iter().flat_map(|request| nanoseconds(&request.profile)))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.lock().unwrap().is_up = false;
        // Wakes the listener.
        _ = TcpStream::connect(self.address);
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<ServerState>) -> io::Result<()> {
    let mut input = BufReader::new(stream);
    let head = Vec::from_iter(input.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let headers = head.iter().filter_map(|line| line.split_once(": "));
    let headers = BTreeMap::from_iter(headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())));
    let Some(length) = headers.get("content-length") else { return Ok(()) };
    let mut body = vec![0; length.parse().unwrap()];
    input.read_exact(&mut body)?;
    let target = head[0].strip_prefix("POST ").unwrap().trim_end_matches(" HTTP/1.1").into();
    let request = ReceivedRequest { target, headers, profile: DecodedProfile::decode(&body), at: Instant::now() };

    let mut state = state.lock().unwrap();
    let reply = (state.script)(&request);
    state.log.push((request, reply.clone()));
    drop(state);
    let (status, header, body) = match reply {
        Reply::Status(status) => (status, "Server: test", String::new()),
        Reply::Full(status, header, body) => (status, header, body),
        Reply::Silence => return input.read(&mut [0]).map(drop),
        Reply::HangUp => return Ok(()),
    };
    write!(
        stream,
        "HTTP/1.1 {status} \r\n{header}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    )
}
