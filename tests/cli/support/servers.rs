//! Real servers on loopback, each with the user `me` and the password `PASSWORD`.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Project, find_tool, sh, wait_until};

pub const PASSWORD: &str = "s3cr3t-passw0rd";

pub struct Daemon {
    pub port: u16,
    pub folder: PathBuf,
    process: Child,
}

/// Ports below those that the kernel hands out, so that no other test can take one meanwhile.
pub fn free_port() -> u16 {
    static TAKEN: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(0);
    loop {
        let number =
            std::process::id() * 97 + TAKEN.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let port = 12_000 + (number % 18_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

impl Daemon {
    /// `configure` writes its files into the folder, and returns its arguments.
    fn start(
        project: &Project,
        program: &str,
        configure: impl FnOnce(&std::path::Path, u16) -> String,
    ) -> Self {
        let (port, folder) = (free_port(), project.outside.join(program));
        std::fs::create_dir_all(folder.join("data")).unwrap();
        sh(&folder, &format!("htpasswd -cbB -C 4 users me {PASSWORD}"));
        let arguments = configure(&folder, port);
        let log = std::fs::File::create(folder.join("output")).unwrap();
        let mut command = Command::new(find_tool(program).unwrap());
        command.args(arguments.split_whitespace()).current_dir(&folder).stdin(Stdio::null());
        let process = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let daemon = Self { port, folder, process };
        wait_until(&format!("{program} listens"), || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        daemon
    }

    /// With WebDAV. It logs method, path, bytes received and bytes sent to `access`. With `tls`,
    /// its certificate is signed by `ca.pem`.
    pub fn nginx(project: &Project, tls: bool) -> Self {
        project
            .write("../home/.netrc", format!("machine 127.0.0.1 login me password {PASSWORD}\n"));
        Self::start(project, "nginx", |folder, port| {
            let key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
            if tls {
                sh(folder, &format!(
                "openssl req -x509 {key} -subj /CN=ca -keyout ca.key -out ca.pem
                openssl req -x509 {key} -subj /CN=server -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
                    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
            ));
            }
            let temporaries: String = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
                .map(|it| format!("{it}_temp_path {it};"))
                .concat();
            let config = format!(
                "daemon off; master_process off; pid pid; events {{}}
                http {{
                    {temporaries} log_format sizes '$request_method $uri $request_length $bytes_sent'; access_log access sizes;
                    server {{
                        listen 127.0.0.1:{port} {};
                        root data; autoindex on; dav_methods PUT DELETE MKCOL; client_max_body_size 20m;
                        auth_basic cache; auth_basic_user_file users;
                    }}
                }}",
                if tls { "ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem" } else { "" }
            );
            std::fs::write(folder.join("config"), config).unwrap();
            format!("-p {} -c config -e errors", folder.display())
        })
    }

    pub fn registry(project: &Project, with_password: bool) -> Self {
        let daemon = Self::start(project, "docker-registry", |folder, port| {
            let auth =
                if with_password { "auth: {htpasswd: {realm: test, path: users}}" } else { "" };
            let storage = "storage: {filesystem: {rootdirectory: data}, delete: {enabled: true}}";
            let config = format!(
                "version: 0.1\nlog: {{level: error}}\n{storage}\nhttp: {{addr: '127.0.0.1:{port}'}}\n{auth}\n"
            );
            std::fs::write(folder.join("config"), config).unwrap();
            "serve config".to_owned()
        });
        log_in(project, daemon.port);
        daemon
    }

    /// Its S3 gateway, with the bucket `bucket`.
    pub fn seaweedfs(project: &mut Project) -> Self {
        let master = free_port();
        let daemon = Self::start(project, "weed", |folder, port| {
            let identity = serde_json::json!({"name": "me", "actions": ["Admin"], "credentials": [{"accessKey": "me", "secretKey": PASSWORD}]});
            std::fs::write(
                folder.join("s3.json"),
                serde_json::json!({"identities": [identity]}).to_string(),
            )
            .unwrap();
            let others = [
                "master.port.grpc",
                "volume.port",
                "volume.port.grpc",
                "filer.port",
                "filer.port.grpc",
                "s3.port.grpc",
            ];
            let ports: String = others.map(|name| format!(" -{name}={}", free_port())).concat();
            format!(
                "server -dir=data -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3.ip.bind=127.0.0.1 -master.telemetry=false -master.port={master}{ports}
                -master.volumeSizeLimitMB=64 -volume.max=100 -s3 -s3.port={port} -s3.port.iceberg=0 -s3.config=s3.json
                -filer.localSocket=filer.sock -s3.localSocket=s3.sock"
            )
        });
        let endpoint = format!("http://127.0.0.1:{}", daemon.port);
        sh(
            &daemon.folder,
            &format!(
                "curl -fsS --noproxy '*' --retry 20 --retry-all-errors --retry-delay 1 --aws-sigv4 aws:amz:us-east-1:s3 -u me:{PASSWORD} -X PUT {endpoint}/bucket"
            ),
        );
        let variables = [
            ("AWS_ENDPOINT_URL", endpoint.as_str()),
            ("AWS_ACCESS_KEY_ID", "me"),
            ("AWS_SECRET_ACCESS_KEY", PASSWORD),
        ];
        project.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
        daemon
    }

    /// The lines of nginx's log since the last call, split into words.
    pub fn take_requests(&self) -> Vec<Vec<String>> {
        let log = sh(&self.folder, "cat access; : > access");
        log.lines().map(|line| line.split(' ').map(str::to_owned).collect()).collect()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        if std::thread::panicking() {
            eprintln!("{}", sh(&self.folder, "tail -n 5 output errors || true"));
        }
    }
}

/// What `docker login` leaves behind.
pub fn log_in(project: &Project, port: u16) {
    let auths = serde_json::json!({format!("127.0.0.1:{port}"): {"auth": BASE64_STANDARD.encode(format!("me:{PASSWORD}"))}});
    project.write("../home/.docker/config.json", serde_json::json!({"auths": auths}).to_string());
}

/// Starts a registry as the project's mirror of Docker Hub. Also returns a command that, followed by
/// `:TAG`, pushes `layout:1` to it as `team/base`.
pub fn registry_for(project: &Project) -> (Daemon, String) {
    let registry = Daemon::registry(project, true);
    project.mirror(&[("docker.io/", &format!("127.0.0.1:{}/hub/", registry.port))]);
    let copy = format!(
        "skopeo --insecure-policy copy -q --dest-tls-verify=false --authfile ../home/.docker/config.json oci:layout:1 docker://127.0.0.1:{}/hub/team/base",
        registry.port
    );
    (registry, copy)
}
