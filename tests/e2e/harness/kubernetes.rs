//! A real Kubernetes API server with RBAC, on loopback. There is no kubelet and no controller: objects are only stored.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Process, run, wait_until};

pub struct Kubernetes {
    server: Option<Process>,
    _etcd: Process,
    etcd_url: String,
    pub port: u16,
    folder: TempDir,
}

fn tool(name: &str) -> Command {
    Command::new(Path::new(env!("CARGO_TARGET_TMPDIR")).join("kubernetes").join(name))
}

impl Kubernetes {
    /// Takes some seconds, so a test should make the most of one.
    #[track_caller]
    pub fn start() -> Self {
        super::give_way();
        let folder = TempDir::new().unwrap();
        let free = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, client_port, peer_port] = free.map(|listener| listener.local_addr().unwrap().port());
        let [etcd_url, peer_url] = [client_port, peer_port].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd = Process::spawn(tool("etcd").current_dir(&folder).args([
            format!("--listen-client-urls={etcd_url}"),
            format!("--advertise-client-urls={etcd_url}"),
            format!("--listen-peer-urls={peer_url}"),
            format!("--initial-advertise-peer-urls={peer_url}"),
            format!("--initial-cluster=default={peer_url}"),
            "--unsafe-no-fsync".into(),
        ]));
        run(Command::new("openssl").current_dir(&folder).args(["genrsa", "-out", "accounts.key", "2048"]));
        fs::write(folder.path().join("tokens.csv"), "admin-token,admin,admin,system:masters\n").unwrap();
        let mut cluster = Self { server: None, _etcd: etcd, etcd_url, port, folder };
        let kubeconfig = serde_json::json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": {"server": cluster.url(), "certificate-authority": cluster.ca_file()}}],
            "users": [{"name": "admin", "user": {"token": "admin-token"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "current-context": "test",
        });
        fs::write(cluster.folder.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
        cluster.start_server();
        cluster
    }

    /// Starts the API server, on the same port and with the same objects as before, and waits until it is ready.
    #[track_caller]
    pub fn start_server(&mut self) {
        let mut server = Process::spawn(
            tool("kube-apiserver")
                .current_dir(&self.folder)
                .args([format!("--etcd-servers={}", self.etcd_url), format!("--secure-port={}", self.port)])
                .args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"])
                .args(["--cert-dir=.", "--token-auth-file=tokens.csv", "--authorization-mode=RBAC"])
                .args(["--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key"])
                .args(["--service-account-issuer=https://127.0.0.1", "--service-cluster-ip-range=127.1.0.0/24"])
                // No controller makes the `default` accounts that this plugin would ask for.
                .args(["--disable-admission-plugins=ServiceAccount", "--allow-privileged"]),
        );
        server.wait_for_line("Serving securely on");
        self.server = Some(server);
        wait_until("the API server to be ready", || {
            self.kubectl().args(["get", "--raw", "/readyz"]).output().unwrap().status.success()
        });
    }

    pub fn stop_server(&mut self) {
        self.server = None;
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    pub fn ca_file(&self) -> PathBuf {
        self.folder.path().join("apiserver.crt")
    }

    /// As the administrator of this cluster, and of no other.
    pub fn kubectl(&self) -> Command {
        self.client("kubectl")
    }

    pub fn helm(&self) -> Command {
        self.client("helm")
    }

    fn client(&self, name: &str) -> Command {
        let mut command = tool(name);
        command.env_clear().env("HOME", self.folder.path()).env("KUBECONFIG", self.folder.path().join("kubeconfig"));
        command
    }

    /// Creates or changes the objects in this YAML. Unknown fields fail the test.
    #[track_caller]
    pub fn apply(&self, objects: &str) {
        let file = self.folder.path().join("objects.yaml");
        fs::write(&file, objects).unwrap();
        run(self.kubectl().args(["apply", "--server-side", "--validate=strict", "--filename"]).arg(file));
    }

    /// A file with a token of this service account, as a pod would have it.
    #[track_caller]
    pub fn token_file(&self, namespace: &str, account: &str) -> PathBuf {
        let file = self.folder.path().join(format!("{namespace}.{account}.token"));
        fs::write(&file, run(self.kubectl().args(["create", "token", "--namespace", namespace, account]))).unwrap();
        file
    }
}
