"""Runs the examples on a local cluster, and prints what that did to the network and the machine.

It is for a network namespace of its own, whose sockets and counters are then all the cluster's.
"""

import ipaddress
import os
import runpy
import signal
import sys
from pathlib import Path

import headrace as hr


def listening():
    """The address of each socket that takes connections or datagrams."""
    for table in ("tcp", "tcp6", "udp", "udp6"):
        path = Path("/proc/net", table)
        for row in path.read_text().splitlines()[1:] if path.exists() else ():
            _, local, _, state, *_ = row.split()
            if state == "0A" or table.startswith("udp"):
                packed = bytes.fromhex(local.partition(":")[0])
                words = [int.from_bytes(packed[i : i + 4]) for i in range(0, len(packed), 4)]
                address = ipaddress.ip_address(
                    b"".join(x.to_bytes(4, sys.byteorder) for x in words)
                )
                yield getattr(address, "ipv4_mapped", None) or address


def attempts_without_a_route():
    names, counts = map(str.split, Path("/proc/net/snmp").read_text().splitlines()[:2])
    six = Path("/proc/net/snmp6")
    found = dict(map(str.split, six.read_text().splitlines())) if six.exists() else {}
    return int(counts[names.index("OutNoRoutes")]) + int(found.get("Ip6OutNoRoutes", 0))


def neighbours():
    """The other processes in this namespace."""
    own, found = os.readlink("/proc/self/ns/net"), []
    for path in Path("/proc").glob("[0-9]*"):
        try:
            if os.readlink(path / "ns/net") == own and int(path.name) != os.getpid():
                found.append((path / "comm").read_text().strip())
        except OSError:  # It is another user's, or has ended.
            pass
    return found


def main():
    before = dict(os.environ)
    with hr.cluster.connect({}):  # It keeps one Ray going for both examples.
        for example in sys.argv[1:]:
            runpy.run_path(example, run_name="__main__")
        found = list(listening())
        print(f"listens only on loopback: {bool(found) and all(x.is_loopback for x in found)}")
        print(f"has processes: {bool(neighbours())}")
    print(f"attempts to call out: {attempts_without_a_route()}")
    print(f"left behind: {neighbours()}")
    print(f"keeps its handler: {signal.getsignal(signal.SIGTERM) is signal.SIG_DFL}")
    print(
        f"switches left set: {sorted(x for x in os.environ.keys() - before if 'RAY_ENABLE' in x)}"
    )


if __name__ == "__main__":
    main()
