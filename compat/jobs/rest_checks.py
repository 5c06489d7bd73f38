"""Runs an application through yarn-api-client, and prints what it saw as JSON. It takes the manager's address."""

from __future__ import annotations

import json
import sys
import time

from yarn_api_client import NodeManager, ResourceManager  # type: ignore[import-not-found]  # As skein is.


def main() -> None:
    manager = ResourceManager([f"http://{sys.argv[1]}"], timeout=400)
    node = NodeManager("http://" + manager.cluster_nodes().data["nodes"]["node"][0]["nodeHTTPAddress"], timeout=400)
    name = manager.cluster_new_application().data["application-id"]
    manager.cluster_submit_application(
        {
            "application-id": name,
            "application-name": "from python",
            "am-container-spec": {"commands": {"command": "sleep 3600"}},
            "resource": {"memory": 1024, "vCores": 1},
        }
    )
    while not node.node_containers().data["containers"]:
        time.sleep(0.1)
    manager.cluster_change_application_priority(name, 5)
    manager.cluster_change_application_queue(name, "c")
    attempt = manager.cluster_application_attempts(name).data["appAttempts"]["appAttempt"][0]
    record = manager.cluster_applications(states=["ACCEPTED"]).data["apps"]["app"][0]
    seen = {
        "manager": manager.cluster_information().data["clusterInfo"]["state"],
        "allocated": manager.cluster_metrics().data["clusterMetrics"]["allocatedMB"],
        "capacity": manager.cluster_scheduler_queue("default")["capacity"],
        "application": [record["name"], record["queue"], record["priority"]],
        "container": node.node_container(attempt["containerId"]).data["container"]["totalMemoryNeededMB"],
        "on the node": node.node_application(name).data["app"]["state"],
        "healthy": node.node_information().data["nodeInfo"]["nodeHealthy"],
    }
    manager.cluster_application_kill(name)
    seen["state"] = manager.cluster_application_state(name).data["state"]
    seen["killed"] = manager.cluster_application_statistics(states=["KILLED"]).data["appStatInfo"]["statItem"][0][
        "count"
    ]
    print(json.dumps(seen))


if __name__ == "__main__":
    main()
