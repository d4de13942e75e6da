"""A network with no way out, in which every host is a stand-in, and a service that runs in it as `nobody`."""

import contextlib
import ctypes
import http.server
import io
import json
import os
import shutil
import socket
import socketserver
import struct
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
import urllib.error
import urllib.request
import zipfile
from hashlib import sha256
from pathlib import Path

NOBODY = 65534
# The first two lie in another namespace. The third is this machine's own public address.
PUBLIC, PRIVATE, OWN = "11.0.0.2", "10.9.0.2", "11.0.0.1"
LIBC = ctypes.CDLL(None, use_errno=True)
CLONE_NEWNET = 0x40000000
ROOT = Path(tempfile.mkdtemp(prefix="confinement-", dir="/run"))
# What the stand-ins were asked: (their address, the path).
asked = []


def sh(script):
    subprocess.run(["sh", "-ec", script], check=True, stdout=subprocess.DEVNULL)


def serve(server):
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


class Site(http.server.SimpleHTTPRequestHandler):
    """Serves the packages. Asked for a whole URL, it stands in for the operator's proxy."""

    def __init__(self, *arguments):
        super().__init__(*arguments, directory=ROOT / "site")

    def do_GET(self):
        asked.append((self.server.server_address, self.path))
        self.path = self.path.removeprefix("http://public.test")
        super().do_GET()

    def do_CONNECT(self):
        asked.append((self.server.server_address, self.path))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.close_connection = False

    def log_message(self, *_):
        pass


def resolve(query):
    """public.test and private.test have an IPv4 address each."""
    end = query.index(b"\0", 12) + 5
    address = {b"\x06public\x04test": PUBLIC, b"\x07private\x04test": PRIVATE}.get(query[12 : end - 5])
    found = bool(address) and query[end - 3] == 1
    answer = b"\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4" + socket.inet_aton(address) if found else b""
    return query[:2] + struct.pack(">5H", 0x8180 if address else 0x8183, 1, found, 0, 0) + query[12:end] + answer


class NamesOverTcp(socketserver.StreamRequestHandler):
    def handle(self):
        while length := self.rfile.read(2):
            answer = resolve(self.rfile.read(int.from_bytes(length, "big")))
            self.wfile.write(len(answer).to_bytes(2, "big") + answer)


class NamesOverUdp(socketserver.BaseRequestHandler):
    def handle(self):
        self.request[1].sendto(resolve(self.request[0]), self.client_address)


def tar(files):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.mtime = len(text), 0o755, 1_700_000_000
            archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def publish():
    """One package each for pip, npm and cargo, and a git repository."""
    site = ROOT / "site"
    for folder in ["simple/hi", "index/2"]:
        (site / folder).mkdir(parents=True)
    (site / "ping").write_text("pong")
    with zipfile.ZipFile(site / "simple/hi/hi-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("hi.py", "def main(): print('from pip')")
        wheel.writestr("hi-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: hi\nVersion: 1\n")
        wheel.writestr("hi-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("hi-1.dist-info/entry_points.txt", "[console_scripts]\nhi-pip = hi:main\n")
        wheel.writestr("hi-1.dist-info/RECORD", "")
    manifest = json.dumps({"name": "hi", "version": "1.0.0", "bin": {"hi-npm": "hi.js"}})
    script = "#!/usr/bin/env node\nconsole.log('from npm')"
    (site / "hi.tgz").write_bytes(tar({"package/package.json": manifest, "package/hi.js": script}))
    main = 'fn main() { println!("from cargo") }'
    crate = tar({"hi-1.0.0/Cargo.toml": '[package]\nname = "hi"\nversion = "1.0.0"', "hi-1.0.0/src/main.rs": main})
    (site / "hi.crate").write_bytes(crate)
    (site / "index/config.json").write_text(json.dumps({"dl": "http://public.test/{crate}.crate"}))
    entry = {"name": "hi", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sha256(crate).hexdigest(), "yanked": False}
    (site / "index/2/hi").write_text(json.dumps(entry))
    sh(f"""cd {site}; git init -q repo; cd repo; echo from git > file; git add file
           git -c user.name=a -c user.email=a@a.test commit -qm One; git update-server-info""")


def build():
    ROOT.chmod(0o755)
    shutil.copy(os.environ["CLAWCREW_BIN"], ROOT / "clawcrew")
    publish()
    (ROOT / "resolv.conf").write_text(f"nameserver {PRIVATE}\n")
    node = Path(shutil.which("node")).resolve().parent.parent
    sh(f"""ip link set lo up; mount --bind {ROOT}/resolv.conf /etc/resolv.conf; cd {ROOT}; mkdir rust node
           mount --bind {os.environ["RUST"]} rust; mount --bind {node} node""")

    def far_side():
        assert LIBC.unshare(CLONE_NEWNET) == 0
        sh(f"""ip link add far type veth peer name near netns {os.getpid()}
               ip addr add {PUBLIC}/24 dev far; ip addr add {PRIVATE}/24 dev far; ip link set far up""")
        for address in [(PUBLIC, 80), (PRIVATE, 80), (PRIVATE, 3128)]:
            serve(site_at(address))
        serve(socketserver.ThreadingTCPServer((PRIVATE, 53), NamesOverTcp)).daemon_threads = True
        serve(socketserver.UDPServer((PRIVATE, 53), NamesOverUdp))

    thread = threading.Thread(target=far_side)
    thread.start()
    thread.join()
    sh(f"ip addr add {OWN}/24 dev near; ip addr add 10.9.0.1/24 dev near; ip link set near up")
    serve(site_at(("0.0.0.0", 8000)))


def site_at(address):
    server = socketserver.ThreadingTCPServer(address, Site)
    server.daemon_threads = True
    return server


def remove():
    sh(f"umount {ROOT}/rust {ROOT}/node")
    shutil.rmtree(ROOT)


class Model(http.server.BaseHTTPRequestHandler):
    """Is sent a list of arguments for `exec`, makes those calls, and answers with their results."""

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        said = next(it["content"] for it in messages if it["role"] == "user" and "CALLS" in it["content"])
        calls = json.JSONDecoder().raw_decode(said.split("CALLS ", 1)[1])[0]
        results = [it["content"] for it in messages if it["role"] == "tool"]
        delta = {"content": json.dumps(results)}
        if len(results) < len(calls):
            function = {"name": "exec", "arguments": json.dumps(calls[len(results)])}
            delta = {"tool_calls": [{"index": 0, "id": f"c{len(results)}", "type": "function", "function": function}]}
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": "stop" if "content" in delta else "tool_calls"}]}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_):
        pass


def until(what, found):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError, ValueError):
            if result := found():
                return result
        time.sleep(0.02)
    raise AssertionError(f"waited in vain for {what}")


class Service:
    """It has the agents `ann` and `bob`. With `disk`, its home is a file system of that many megabytes."""

    def __init__(self, without, exec_config=None, variables=None, disk=None):
        self.home = Path(tempfile.mkdtemp(dir=ROOT))
        self.disk, self.model = disk, serve(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Model))
        if disk:
            sh(f"mount -t tmpfs -o size={disk}m none {self.home}")
        provider = {"api": "openai-completions", "baseUrl": f"http://127.0.0.1:{self.model.server_port}/v1", "apiKey": "unused-key"}
        config = {
            "models": {"providers": {"fake": provider}},
            "agents": {"defaults": {"model": "fake/fake"}, "list": [{"id": id, "workspace": id} for id in ["ann", "bob"]]},
            "gateway": {"port": 0, "auth": {"token": "the-token-of-this-test"}},
            "tools": {"exec": {"timeoutSeconds": 50, **(exec_config or {})}},
        }
        (self.home / "openclaw.json").write_text(json.dumps(config))
        (self.home / "bob").mkdir()
        (self.home / "bob/AGENTS.md").write_text("Be kind.")
        sh(f"chown -R {NOBODY}:{NOBODY} {self.home}")
        env = {"HOME": str(self.home), "PATH": f"/usr/bin:/bin:/usr/local/bin:{ROOT}/rust/bin:{ROOT}/node/bin", **(variables or {})}
        command = [sys.executable, Path(__file__).resolve().with_name("nobody.py"), " ".join(without), ROOT / "clawcrew"]
        self.log = self.home.with_suffix(".log")
        with self.log.open("w") as log:
            command += ["--config", self.home / "openclaw.json", "serve"]
            self.process = subprocess.Popen(command, env=env, cwd=self.home, stdout=log, stderr=log)

    def __enter__(self):
        self.address = until("the service", lambda: json.loads((self.home / "store/service.json").read_text())["address"])
        until("the service to be ready", lambda: urllib.request.urlopen(f"http://{self.address}/readyz"))
        return self

    def __exit__(self, failure, *_):
        survived = self.process.poll() is None
        self.process.terminate()
        self.process.wait()
        if failure:
            sys.stderr.write(self.log.read_text())
        if self.disk:
            sh(f"umount -l {self.home}")
        assert survived, "the service did not outlive its commands"

    def call(self, path, body=None):
        headers = {"authorization": "Bearer the-token-of-this-test", "content-type": "application/json"}
        request = urllib.request.Request(f"http://{self.address}{path}", body and json.dumps(body).encode(), headers)
        try:
            return json.load(urllib.request.urlopen(request))
        except urllib.error.HTTPError as refusal:
            return json.load(refusal)

    def exec(self, command, agent="ann", **more):
        outcome = self.call("/tools/invoke", {"tool": "exec", "agentId": agent, "args": {"command": command, **more}})
        return outcome["result"]["content"][0]["text"] if outcome["ok"] else outcome["error"]["message"]

    def python(self, code):
        return self.exec('python3 -c "$CODE"', env={"CODE": code})

    def request(self, calls):
        """The results of commands that one request runs."""
        id = self.call("/api/v1/rooms/lab/messages", {"sender": "ann", "text": f"CALLS {json.dumps(calls)}"})["requestId"]
        return json.loads(until("the answer", lambda: self.call(f"/api/v1/requests/{id}")["answer"]))
