"""The servers. Both listen on loopback only."""

import os
import re
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from .files import CHECKOUT, write

# AMD's wheel indexes at repo.amd.com answer 403 for a project that they lack.
_ON_S3 = re.compile(r"repo\.amd\.com/rocm/whl-[a-z-]+/.")


class Web(ThreadingHTTPServer):
    """Serves `root`, which has a folder per host: files, folder listings, and git repositories."""

    def __init__(self, root: Path):
        root.mkdir()
        super().__init__(("127.0.0.1", 0), partial(_Handler, directory=root))
        self.root = root
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[str] = []
        self.unavailable: dict[str, int] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @contextmanager
    def outage(self, prefix: str, status: int = 503):
        """Answers `status` for the paths that start so."""
        self.unavailable[prefix] = status
        try:
            yield
        finally:
            del self.unavailable[prefix]


class _Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        self.server.requests.append(path)
        statuses = [it for prefix, it in self.server.unavailable.items() if path.startswith(prefix)]
        if statuses:
            self.send_error(statuses[0])
        elif _ON_S3.search(path) and not os.path.exists(self.translate_path(path)):
            self.send_error(403)
        elif path.endswith(("/info/refs", "/git-upload-pack")):
            self._run_git(path, query)
        else:
            super().do_GET()

    do_POST = do_GET

    def _run_git(self, path: str, query: str):
        variables = {
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "PATH": os.environ["PATH"],
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
        }
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = subprocess.run(
            ["git", "http-backend"], input=request, env=variables, capture_output=True, check=False
        )
        head, _, body = answer.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.send_response(int(headers.pop("Status", "200")[:3]))
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def registry(folder: Path):
    """Runs docker-registry, and gives its host and port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
    storage = "storage: {filesystem: {rootdirectory: data}}"
    write(folder / "config", f"{{version: 0.1, {storage}, http: {{addr: '{host}:{port}'}}}}")
    program = CHECKOUT / "target/tools/debian/usr/bin/docker-registry"
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen(
            [program, "serve", "config"], cwd=folder, stdout=log, stderr=log
        ) as server,
    ):
        try:
            while not _listens(host, port):
                if server.poll() is not None:
                    raise RuntimeError((folder / "log").read_text())
                time.sleep(0.05)
            yield f"{host}:{port}"
        finally:
            server.kill()


def _listens(host: str, port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((host, port)) == 0
