"""Several machines on one: network namespaces on a bridge, each with its own /dev/shm."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

PORT = 29500


def ip(*words):
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


def can_create():
    name = f"hogzoo-{os.getpid()}-probe"
    try:
        ip("netns", "add", name)
    except (OSError, subprocess.CalledProcessError):
        return False
    try:
        ip("-n", name, "link", "add", "one", "type", "veth", "peer", "name", "two")
        ip("netns", "exec", name, "ip", "link", "add", "switch", "type", "bridge")
    except subprocess.CalledProcessError:
        return False
    finally:
        ip("netns", "delete", name)
    return True


class Machine:
    def __init__(self, number, count, shared):
        self.number, self.count, self.shared = number, count, Path(shared)
        self.name, self.address = f"hogzoo-{os.getpid()}-{number}", f"10.77.0.{number + 1}"

    def torchrun(self, *arguments, processes=1, **options):
        launcher = (
            f"-m torch.distributed.run --nnodes {self.count} --node-rank {self.number} "
            f"--nproc-per-node {processes} --master-addr 10.77.0.1 --master-port {PORT}"
        )
        inside = "ip", "netns", "exec", self.name, "sh", "-c"
        mounted = 'mount --bind "$0" /dev/shm && exec "$@"', self.shared
        command = *inside, *mounted, sys.executable, *launcher.split(), *map(str, arguments)
        return subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, **options)

    def processes(self):
        found = []
        for pid in ip("netns", "pids", self.name).split():
            with suppress(psutil.NoSuchProcess):
                found.append(psutil.Process(int(pid)))
        return found

    def listening(self):
        lines = ip("netns", "exec", self.name, "ss", "-Hltn").splitlines()
        return [line.split()[3] for line in lines]

    def kill(self):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def machines(count):
    with ExitStack() as stack:
        made = []
        for number in range(count):
            shared = tempfile.mkdtemp(dir="/dev/shm")
            stack.callback(shutil.rmtree, shared)
            made.append(machine := Machine(number, count, shared))
            ip("netns", "add", machine.name)
            stack.callback(ip, "netns", "delete", machine.name)
            stack.callback(machine.kill)
            ip("-n", machine.name, "link", "set", "lo", "up")
        first = made[0].name
        ip("-n", first, "link", "add", "net", "type", "bridge")
        for machine in made[1:]:
            port, peer = f"to{machine.number}", f"peer name net netns {machine.name}"
            ip("-n", first, *f"link add {port} type veth {peer}".split())
            ip("-n", first, *f"link set {port} master net up".split())
        for machine in made:
            ip("-n", machine.name, "address", "add", f"{machine.address}/24", "dev", "net")
            ip("-n", machine.name, "link", "set", "net", "up")
        yield made
