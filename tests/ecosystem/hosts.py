"""Hosts of their own for a test: Linux network namespaces on one bridge, with delay. Needs root.

Every device and address is inside a namespace that is made here and deleted at the end, so the machine's own network
is neither changed nor reached.
"""

import os
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

SWITCH = "switch"


class Network(ExitStack):
    def __init__(self, folder: Path):
        super().__init__()
        self._folder = folder
        self.addresses = {}

    def add_switch(self):
        self._add_namespace(SWITCH)
        self._add_bridge("network")

    def add_host(self, host, delay_ms=0):
        """The delay is added to each packet that the host sends or receives."""
        self._add_namespace(host)
        self.addresses[host] = f"10.0.0.{len(self.addresses) + 1}"
        self.ip(SWITCH, f"link add {host} type veth peer name eth0 netns {self._namespace(host)}")
        self.ip(host, f"address add {self.addresses[host]}/24 dev eth0")
        self.ip(host, "link set eth0 up")
        bridge = self._add_delay(host, delay_ms) if delay_ms else "network"
        self.ip(SWITCH, f"link set {host} master {bridge} up")

    def cut(self, host):
        """Drops all of the host's packets. Neither end is told."""
        self.ip(SWITCH, f"link set {host} nomaster")

    def cut_between(self, *hosts):
        """Likewise, but only the packets among these hosts, which must have no delay."""
        for host in hosts:
            self.ip(SWITCH, f"link set {host} type bridge_slave isolated on")

    def start(self, host, *command, **options):
        """A process on the host, which is killed at the end."""
        log = self.enter_context((self._folder / f"{host}.log").open("a"))
        options = {"stdout": log, "stderr": log, "stdin": subprocess.PIPE} | options
        process = self.enter_context(
            subprocess.Popen(["ip", "netns", "exec", self._namespace(host), *command], **options)
        )
        self.callback(process.kill)
        return process

    def ip(self, host, words):
        subprocess.run(["ip", "-netns", self._namespace(host), *words.split()], check=True)

    def _namespace(self, host):
        return f"widemargin-{os.getpid()}-{host}"

    def _add_namespace(self, host):
        subprocess.run(["ip", "netns", "add", self._namespace(host)], check=True)
        self.callback(subprocess.run, ["ip", "netns", "delete", self._namespace(host)], check=True)
        self.ip(host, "link set lo up")

    def _add_bridge(self, name):
        self.ip(SWITCH, f"link add {name} type bridge")
        self.ip(SWITCH, f"link set {name} up")

    def _add_delay(self, host, delay_ms):
        """Returns a bridge whose packets reach the network through wirefilter. Not every kernel has netem."""
        bridge, near, far = f"{host}-bridge", f"{host}-near", f"{host}-far"
        self._add_bridge(bridge)
        for tap, master in (near, bridge), (far, "network"):
            self.ip(SWITCH, f"tuntap add {tap} mode tap")
            self.ip(SWITCH, f"link set {tap} master {master} up")
        sockets = self._folder / host
        hub = self.start(SWITCH, "vde_switch", "--hub", "--tap", near, "--sock", sockets)
        while not (sockets / "ctl").exists():
            assert hub.poll() is None
            time.sleep(0.01)
        self.start(SWITCH, "wirefilter", "-v", f"{sockets}:tap://{far}", "-d", str(delay_ms))
        return bridge
