//! A web server on loopback that counts requests and can misbehave.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

pub struct Server {
    pub port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gets the request's number, from 0, and its head, and returns the bytes to send.
    pub fn start(answer: impl Fn(usize, &str) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self::with_bodies(move |number, head, body| {
            let _ = std::io::copy(body, &mut std::io::sink());
            answer(number, head)
        })
    }

    pub fn with_bodies(
        answer: impl Fn(usize, &str, &mut dyn Read) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        // So that a slow reader slows the sender, instead of the kernel taking it all in.
        nix::sys::socket::setsockopt(&listener, nix::sys::socket::sockopt::RcvBuf, &200_000)
            .unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let (requests, answer) = (Arc::clone(&server.requests), Arc::new(answer));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (requests, answer) = (Arc::clone(&requests), Arc::clone(&answer));
                std::thread::spawn(move || {
                    let mut reader = BufReader::new(&stream);
                    let lines = reader.by_ref().lines().map_while(Result::ok);
                    let head =
                        lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                    let number = {
                        let mut requests = requests.lock().unwrap();
                        requests.push(head.clone());
                        requests.len() - 1
                    };
                    let length =
                        header(&head, "content-length").map_or(0, |it| it.parse().unwrap());
                    (&stream).write_all(&answer(number, &head, &mut reader.take(length)))
                });
            }
        });
        server
    }

    pub fn serving(body: &'static str) -> Self {
        Self::start(move |_, _| response("200 OK", body))
    }

    /// Serves the files of a folder, and for a folder its `index.html`.
    pub fn of_folder(folder: &std::path::Path) -> Self {
        let folder = folder.to_owned();
        Self::start(move |_, head| file_in(&folder, head))
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/{path}", self.port)
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

pub fn response(status: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    [
        format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len())
            .as_bytes(),
        body,
    ]
    .concat()
}

pub fn redirect(location: &str) -> Vec<u8> {
    response(&format!("307 Temporary Redirect\r\nLocation: {location}"), "")
}

/// The path of a request, decoded and without its query.
pub fn path_of(head: &str) -> String {
    let target = head.split([' ', '?']).nth(1).unwrap_or_default().trim_start_matches('/');
    percent_encoding::percent_decode_str(target).decode_utf8_lossy().into_owned()
}

pub fn file_in(folder: &std::path::Path, head: &str) -> Vec<u8> {
    let path = folder.join(path_of(head));
    let content = std::fs::read(if path.is_dir() { path.join("index.html") } else { path });
    content.map_or(response("404 Not Found", ""), |body| response("200 OK", body))
}

pub fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines()
        .filter_map(|line| line.split_once(": "))
        .find(|(it, _)| it.eq_ignore_ascii_case(name))
        .map(|(_, value)| value)
}

/// Passes a request on to a real server, and returns its answer.
pub fn forward(port: u16, head: &str, body: &mut dyn Read) -> Vec<u8> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).unwrap();
    write!(server, "{}\r\nConnection: close\r\n\r\n", head.replace('\n', "\r\n")).unwrap();
    let mut answer = Vec::new();
    let _ = std::io::copy(body, &mut server).and(server.read_to_end(&mut answer));
    answer
}

/// A 401 that asks for a password.
pub fn basic_challenge() -> Vec<u8> {
    response("401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"r\"", "")
}
