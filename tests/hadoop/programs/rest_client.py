"""Reads a cluster of two agents through `yarn-api-client`, and submits, changes and kills an application."""

import time
from collections.abc import Callable

from yarn_api_client import NodeManager, ResourceManager
from yarn_api_client.errors import APIError


def until(holds: Callable[[], object]) -> None:
    while not holds():
        time.sleep(0.05)


# With no address given, it reads HADOOP_CONF_DIR.
manager = ResourceManager()
assert manager.cluster_information().data["clusterInfo"]["haState"] == "ACTIVE"
metrics = manager.cluster_metrics().data["clusterMetrics"]
assert (metrics["activeNodes"], metrics["totalMB"]) == (2, 8192), metrics
assert manager.cluster_scheduler_queue("other")["capacity"] == 25
assert [node["state"] for node in manager.cluster_nodes().data["nodes"]["node"]] == ["RUNNING"] * 2

app = manager.cluster_new_application().data["application-id"]
manager.cluster_submit_application(
    {
        "application-id": app,
        "application-name": "from python",
        "application-type": "SLEEP",
        "am-container-spec": {"commands": {"command": "sleep 600"}},
        "resource": {"memory": 512, "vCores": 1},
    }
)
until(lambda: manager.cluster_application(app).data["app"]["launchTime"])
attempt = manager.cluster_application_attempts(app).data["appAttempts"]["appAttempt"][0]
assert manager.cluster_node(attempt["nodeId"]).data["node"]["usedMemoryMB"] == 512
node = NodeManager(f"http://{attempt['nodeHttpAddress']}")
assert node.node_information().data["nodeInfo"]["id"] == attempt["nodeId"]
assert node.node_application(app).data["app"]["containerids"] == [attempt["containerId"]]
assert node.node_container(attempt["containerId"]).data["container"]["totalMemoryNeededMB"] == 512

manager.cluster_change_application_queue(app, "other")
assert manager.cluster_get_application_queue(app).data == {"queue": "root.other"}
manager.cluster_change_application_priority(app, 3)
assert manager.cluster_get_application_priority(app).data == {"priority": 3}

manager.cluster_application_kill(app)
assert manager.cluster_application_state(app).data == {"state": "KILLED"}
killed = manager.cluster_applications(states=["KILLED"], application_types=["SLEEP"]).data["apps"]["app"]
assert [(found["id"], found["name"]) for found in killed] == [(app, "from python")]
counted = manager.cluster_application_statistics(states=["KILLED"], application_types=["SLEEP"]).data
assert counted["appStatInfo"]["statItem"][0]["count"] == 1
try:
    manager.cluster_application("application_1_0001")
except APIError as error:
    print(error)
