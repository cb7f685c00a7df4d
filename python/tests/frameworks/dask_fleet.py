"""Grades on a local Dask cluster, and kills one of its workers while it runs a test."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from distributed import Client, LocalCluster

import stillframe


def own_store():
    os.environ["STILLFRAME_STORE"] = os.path.abspath(f"stores/{os.getpid()}")
    # A worker has no key, and trusts none.
    os.environ["XDG_CONFIG_HOME"] = os.path.abspath("nowhere")


def kill_midway(pid):
    """Waits until the worker has finished one grading, and is in the next."""
    seen = set()
    while len(seen) < 2:
        found = subprocess.run(["pgrep", "-P", str(pid), "-f", " grade "], capture_output=True)
        if os.path.isdir(f"stores/{pid}/work"):
            seen.update(found.stdout.split())
        time.sleep(0.005)
    os.kill(pid, signal.SIGKILL)
    print("killed", file=sys.stderr)


def main():
    attempts = json.loads(sys.argv[1])
    with ThreadPoolExecutor(1) as one_by_one:
        serial = stillframe.grade_all(attempts, one_by_one)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with cluster, Client(cluster) as client:
        client.register_worker_callbacks(own_store)
        victim = min(client.run(os.getpid).values())
        killer = threading.Thread(target=kill_midway, args=[victim], daemon=True)
        killer.start()
        fleet = stillframe.grade_all(attempts, client.get_executor(pure=False), layout="layout")
        assert not killer.is_alive()
    for one, other in zip(serial, fleet, strict=True):
        assert one == other or str(one) == str(other), (one, other)
    print(json.dumps([getattr(result, "code", None) or result.reason for result in fleet]))


if __name__ == "__main__":
    main()
