"""Runs a skein application through its life, and prints what it saw as JSON."""

from __future__ import annotations

import json
import time
from pathlib import Path

import skein  # type: ignore[import-not-found]  # It is fetched for the tests alone.


def main() -> None:
    Path("greeting").write_text("hello from a file\n")
    worker = skein.Service(
        resources=skein.Resources(memory=128, vcores=1),
        files={"greeting": "greeting"},
        script="cat greeting; exec sleep 3600",
    )
    with skein.Client() as client:
        application = client.submit_and_connect(skein.ApplicationSpec(name="skein", services={"worker": worker}))
        application.kv["key"] = b"value"
        for count in (1, 3, 1):
            application.scale("worker", count)
            while len(application.get_containers(states=["RUNNING"])) != count:
                time.sleep(0.1)
        seen = {
            "value": application.kv["key"].decode(),
            "containers": sorted(str(one.state) for one in application.get_containers(states=["RUNNING", "KILLED"])),
            "listed": [report.name for report in client.get_applications(name="skein")],
            "memory": [node.total_resources.memory for node in client.get_nodes()],
            "queue": str(client.get_queue("default").state),
        }
        application.shutdown()
    print(json.dumps(seen))


if __name__ == "__main__":
    main()
