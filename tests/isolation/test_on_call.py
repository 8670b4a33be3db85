"""The on-call page's commands, in its order, against a real slurmctld and a real kube-apiserver."""

import json
import re

import pytest

from kernwatch.model.batches import Header, encode_batch
from kernwatch.model.times import SECOND
from kernwatch.runtime.clock import wall_now
from kernwatch.shippers.clocks import this_boot
from tests.cli.in_process import run_here
from tests.isolation.test_schedulers import OnKubernetes, OnSlurm
from tests.support.processes import eventually, run
from tests.support.worker import batch, xid
from tests.test_docs import ROOT, command_lines

NODE = "gpu-001"
STORY = (ROOT / "docs/on-call.md").read_text().partition("### 1.")[2].partition("\n## ")[0]


@pytest.mark.parametrize("scheduler", [OnKubernetes, OnSlurm])
def test_the_on_call_page_brings_a_node_back(scheduler, request, pipeline, start, pagerduty, sysfs, tmp_path):
    cluster, port = scheduler(request), sysfs.port()
    (tmp_path / "kmsg").write_text("6,1,1000,-;Linux version 6.8.0\n")
    sections = {
        "SINKS": {"pager": {"type": "pagerduty", "url": pagerduty.url, "routing_key": pagerduty.key}},
        "ISOLATE": cluster.rules | {"xids": [79], "settle_s": 0, "release_after_check": True},
        "RULES__FLEET": {"xids_within_s": 1, "silent_after_s": 3600},
    }
    env = pipeline.kafka.env | {f"KERNWATCH_{name}": json.dumps(keys) for name, keys in sections.items()}
    on_node = env | {
        "KERNWATCH_NODE": NODE,
        "KERNWATCH_CHECK__DEADLINE_S": "60",
        "KERNWATCH_SYSFS": str(sysfs.root),
        "KERNWATCH_KMSG": str(tmp_path / "kmsg"),
        "KERNWATCH_PROBES__PORTS__EXPECTED": '["mlx5_0"]',
    }
    start("deliver", env=env)
    isolate = start("isolate", env=env)
    pipeline.ready(RULES__FLEET__SILENT_AFTER_S=3600)
    pipeline.send(batch(NODE, 1001, xid(1000)))
    eventually(lambda: pagerduty.alerts and cluster.out() == {NODE})
    [(incident, page)] = pagerduty.alerts.items()
    assert f"kernwatch ack {incident[:8]} --brokers" in page["custom_details"]["ack_command"]

    story = STORY.replace("51ab90c2", incident[:8]).replace("gpu-009", NODE)
    commands = list(command_lines("".join(re.findall(r"```sh\n(.*?)```", story, re.DOTALL))))
    assert [words[0] for words in commands] == [
        "incidents",
        "show",
        "ack",
        "maintenance",
        "maintenance",
        "check",
        "resolve",
    ]
    for words in commands:
        if "--end" in words:  # the repair
            header = Header(v=1, node=NODE, boot=this_boot(), through=60 * SECOND, wall=wall_now())
            pipeline.send((NODE, encode_batch(header)))
        if words[0] == "check":  # a cable was left out, at first
            port.down()
            assert run(*words, env=on_node).returncode == 1
        else:
            done = run_here(*words, env=env)
            assert (done.returncode, "Queued" in done.stdout) == (0, False), done.stderr

    eventually(lambda: "is down" in isolate.output and "it failed its check" in isolate.output)
    assert cluster.out() == {NODE}
    port.up()
    done = run("check", "--report", env=on_node)
    assert done.returncode == 0, done.stdout
    eventually(lambda: not cluster.out() and not pagerduty.alerts)
    assert [each["event_action"] for each in pagerduty.wait_for(3)] == ["trigger", "acknowledge", "resolve"]
