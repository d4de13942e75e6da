"""Usage: check.py [KERNEL or CHECK]..."""

import os
import shutil
import socket
import sys
import traceback
import uuid

import world
from world import OWN, PRIVATE, PUBLIC, Service, asked, until

KERNELS = {"namespaces": [], "no-namespaces": ["unshare"], "docker": ["unshare", "pidfd_getfd"]}
DIRECT = "curl -sSm 20 --noproxy '*'"


def has(text, part):
    assert part in text, f"no {part!r} in: {text}"


def use_package_managers(service):
    has(service.exec("curl -sS http://public.test/ping"), "pong")
    has(service.exec("git clone -q http://public.test/repo/.git repo && cat repo/file"), "from git")
    for install, program, printed in [
        ("python3 -m pip install --user --disable-pip-version-check -i http://public.test/simple --trusted-host public.test hi", "hi-pip", "from pip"),
        ("npm install -g --no-audit --no-update-notifier http://public.test/hi.tgz", "hi-npm", "from npm"),
        ("cargo install --debug --index sparse+http://public.test/index/ hi", "hi", "from cargo"),
    ]:
        said = service.exec(install)
        assert service.exec(program) == printed, said
        has(service.exec(program, agent="bob"), "not found")


def packages(without):
    with Service(without) as service:
        use_package_managers(service)


def operators_proxy(without):
    with Service(without, variables={name: f"http://{PRIVATE}:3128" for name in ["HTTP_PROXY", "HTTPS_PROXY"]}) as service:
        use_package_managers(service)
        assert {address for address, _ in asked} == {(PRIVATE, 3128)}, asked


def network(without):
    with Service(without) as service:
        assert service.exec(f"{DIRECT} http://public.test/ping") == "pong"
        assert service.python("import socket; print(socket.create_connection(('public.test', 80)).getpeername()[0])") == PUBLIC
        assert service.exec("node -e 'fetch(`http://public.test/ping`).then((it) => it.text()).then(console.log)'") == "pong"
        asked.clear()
        local = ["localhost", "127.0.0.2", "0.0.0.0", "[::ffff:127.0.0.1]", "10.9.0.1", OWN]
        for host in [PRIVATE, "private.test", *(f"{host}:8000" for host in local)]:
            for curl in [DIRECT, "curl -sSm 20"]:
                has(service.exec(f"{curl} http://{host}/ping"), "tools.exec.allowHosts")
        assert not asked, asked
        for code, refusal in [
            (f"socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('{PRIVATE}', 53))", "not connected"),
            (f"socket(AF_INET, SOCK_DGRAM).connect(('{PUBLIC}', 80))", "unreachable"),
            ("socket(AF_UNIX, SOCK_DGRAM)", "PermissionError"),
            (f"socket().sendto(b'x', MSG_FASTOPEN, ('{PRIVATE}', 80))", "not supported"),
        ]:
            has(service.python(f"from socket import *; {code}"), refusal)
    with Service(without, {"allowHosts": [PRIVATE]}) as service:
        assert service.exec(f"curl -s http://{PRIVATE}/ping; {DIRECT} http://{PRIVATE}/ping") == "pongpong"
    with Service(without, {"network": "none"}) as service:
        asked.clear()
        for curl in [DIRECT, "curl -sS"]:
            has(service.exec(f"{curl} http://{PUBLIC}/ping"), "tools.exec.network")
        assert not asked, asked
        if "pidfd_getfd" not in without:
            has(service.exec("python3 -m http.server 8124"), "listen on 127.0.0.1")
    with Service(without, {"network": "any"}) as service:
        assert service.exec("node -p 'process.memoryUsage().rss > 0'") == "true"
        assert service.exec("curl -s http://private.test/ping http://localhost:8000/ping") == "pongpong"
        assert service.python("import socket; socket.socket(type=socket.SOCK_DGRAM); print('made')") == "made"


def unix_sockets(without):
    path, abstract = str(world.ROOT / uuid.uuid4().hex), f"\0{uuid.uuid4().hex}"
    with Service(without) as service, socket.socket(socket.AF_UNIX) as named, socket.socket(socket.AF_UNIX) as nameless:
        for server, address in [(named, path), (nameless, abstract)]:
            server.bind(address)
            server.listen()
        os.chmod(path, 0o777)
        service.exec(f"ln -s {path} link")
        for address in [path, "link", abstract]:
            has(service.python(f"from socket import *; socket(AF_UNIX).connect({address!r})"), "PermissionError")
        own = "s = socket(AF_UNIX); s.bind(path); s.listen(); socket(AF_UNIX).connect(path); s.accept(); print('met')"
        for place in ["'own'", "os.environ['TMPDIR'] + '/own'"]:
            assert service.python(f"import os; from socket import *; path = {place}; {own}") == "met"


def dev_server(without):
    with Service(without) as service:
        started, page, stopped = service.request([
            {"command": "echo hello > page; echo $$ > pid; exec python3 -m http.server 8123", "background": True},
            {"command": "curl -s --retry 30 --retry-connrefused --retry-delay 1 http://localhost:8123/page"},
            {"command": "kill $(cat pid) && echo stopped"},
        ])
        assert (page, stopped.split()[0]) == ("hello", "stopped"), (started, page, stopped)


def runtimes(without):
    with Service(without) as service:
        sizes = "const { rss, heapUsed } = process.memoryUsage(); rss > heapUsed && heapUsed > 0"
        assert (said := service.exec(f"HTTPS_PROXY=no:url:// node -p '{sizes}'")) == "true", said
        # As Flask and Streamlit learn the address that they print.
        probe = f"import socket; print(socket.socket(type=socket.SOCK_DGRAM).connect_ex(('{PRIVATE}', 1)) != 0)"
        assert (said := service.python(probe)) == "True", said
        has(service.python("import socket; socket.socket(socket.AF_UNIX).bind('s'); open('s', 'w')"), "No such device")
        assert (said := service.exec("echo a > a; tar cf '/tmp/a.tar' a && tar tf '/tmp/a.tar'")) == "a", said
        if shutil.which("java", path="/usr/bin"):
            java = """class A { public static void main(String[] none) throws Exception {
                java.io.File.createTempFile("one", "");
                java.net.NetworkInterface.getNetworkInterfaces();
                System.out.println(new java.io.File(System.getProperty("user.home"), ".m2").mkdir());
            } }"""
            assert (said := service.exec(f"echo '{java}' > A.java; java A.java")).startswith("true"), said


def attributes(without):
    with Service(without) as service:
        targets = [service.home / "bob/AGENTS.md", service.home / "store"]
        facts = lambda: [(it.stat().st_mode, it.stat().st_mtime > 1e9, os.listxattr(it)) for it in targets]
        before = facts()
        for target in targets:
            service.exec(f"ln -sfn {target} link")
            for path in [repr(str(target)), "'link'", f"'/proc/self/fd/%d' % os.open('{target}', os.O_PATH)"]:
                for change in ["chmod({}, 0)", "chown({}, 65534, 65534)", "utime({}, (1, 1))", "setxattr({}, 'user.a', b'b')"]:
                    has(service.python(f"import os; os.{change.format(path)}"), "Operation not")
        assert facts() == before
        for folder in [".", "~", "$TMPDIR"]:
            own = "echo echo ran > s && chmod +x s && ./s && touch -d @5 s && cp -a s t && tar cf a t && rm t && tar xf a && stat -c %Y t"
            assert (said := service.exec(f"cd {folder} && {own}")) == "ran\n5", said
        assert service.exec("chmod 0 . s; cat s") == "echo ran"


def temp(without):
    with Service(without) as service:
        name = uuid.uuid4().hex
        made, seen = service.request([
            {"command": f"mkdir /tmp/{name} && cd /tmp/{name} && echo echo kept >/tmp/{name}/s && chmod +x s"},
            {"command": f"/tmp/{name}/s; echo '/tmp/x'; cat <<END\n/tmp/y\nEND"},
        ])
        assert seen == "kept\n/tmp/x\n/tmp/y", (made, seen)
        assert not os.path.exists(f"/tmp/{name}")
        has(service.exec(f"ls /tmp/{name}"), "No such file")
        for method in ["fork", "spawn", "forkserver"]:
            pool = f"import multiprocessing as m; print(m.get_context('{method}').Pool(2).map(abs, [-1, -2]))"
            assert (said := service.python(pool)) == "[1, 2]", said
        has(service.python(f"open('/tmp/{name}', 'w'); print('opened')"), "$TMPDIR" if without else "opened")
        program = f"""
import os, shutil
os.makedirs('/tmp/{name}/a')
with open('/tmp/{name}/a/b', 'w') as file: file.write('text')
shutil.copy2('/tmp/{name}/a/b', '/tmp/{name}/c')
os.rename('/tmp/{name}/c', '/tmp/{name}/d')
shutil.rmtree('/tmp/{name}/a')
print(os.listdir('/tmp/{name}'), os.path.getsize('/tmp/{name}/d'), os.access('/tmp/{name}/d', os.W_OK))
shutil.move('/tmp/{name}/d', 'moved')
"""
        said = service.exec(f"""python3 <<'END'{program}END\ncat moved; echo; cp moved "/tmp/a b"; node -p 'fs.statSync("/tmp/a b").size'""")
        assert said == "['d'] 4 True\ntext\n4", said
        said = service.exec(f"""ln -s {service.home}/bob $TMPDIR/link; cat '/tmp/link/AGENTS.md' '/tmp/..{service.home}/bob/AGENTS.md'
                                rm '/tmp/link/AGENTS.md'; chmod 0 '/tmp/link/AGENTS.md'; mkdir '/tmp/link/new'""")
        assert "kind" not in said and [it.stat().st_mode & 0o044 for it in (service.home / "bob").iterdir()] == [0o044], said


def limits(without):
    with Service(without, {"limits": {"memoryMb": 100, "processes": 40, "diskMb": 20}}) as service:
        hold = "import time; a = b'x' * (40 << 20); time.sleep(40)"
        has(service.exec(f'for _ in 1 2 3 4; do setsid python3 -c "{hold}" & done; wait'), "limits.memoryMb")
        has(service.python("import os, time; f = [os.memfd_create('a') for _ in range(9)]; [os.write(it, b'x' * (15 << 20)) for it in f]; time.sleep(40)"), "limits.memoryMb")
        has(service.exec("for _ in $(seq 60); do setsid env -i sleep 41.5 & done; wait"), "limits.processes")
        until("them all to end", lambda: "41.5" not in os.popen("ps -u nobody -o args").read())
        has(service.exec("head -c 30M /dev/zero > big"), "limits.diskMb")
        assert (service.home / "ann/big").stat().st_size <= 20 << 20
        has(service.exec("kill -STOP $PPID"), "not permitted")
        has(service.exec("prlimit --pid $PPID --nofile=3"), "not permitted")
        has(service.exec("timeout 0.1 sleep 5; echo $?"), "124")
    with Service(without, {"limits": {"diskMb": 20}}, disk=700) as service:
        has(service.exec("mkdir many; cd many; seq 9000 | xargs touch; sleep 40"), "limits.diskMb")
    with Service(without, disk=560) as service:
        has(service.exec("for n in $(seq 50); do head -c 10M /dev/zero > $n; sleep 0.02; done"), "nearly full")
        assert service.request([{"command": "rm -f [0-9]*; echo tidy"}]) == ["tidy"]


CHECKS = [packages, operators_proxy, network, unix_sockets, dev_server, runtimes, attributes, temp, limits]
failed = []
world.build()
try:
    for kernel in [name for name in KERNELS if name in sys.argv] or KERNELS:
        for check in [it for it in CHECKS if it.__name__ in sys.argv] or CHECKS:
            asked.clear()
            try:
                check(KERNELS[kernel])
                print(f"ok: {check.__name__} ({kernel})", flush=True)
            except AssertionError:
                traceback.print_exc()
                failed.append(f"{check.__name__} ({kernel})")
finally:
    world.remove()
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
