"""`deliver`, `watch` and `test-sink`, as processes."""

import json
import time

import httpx2
import pytest

from deploy.kafka.launch import free_port
from kernwatch.model.settings.load import settings_from
from kernwatch.sinks.direct import check_sinks
from tests.deploy.commands import DEPLOY
from tests.sinks.events import event, ids
from tests.support.alertmanager import RESOLVE_TIMEOUT_S
from tests.support.processes import eventually, run


def page(port, path):
    try:
        return httpx2.get(f"http://127.0.0.1:{port}{path}", trust_env=False, timeout=30)
    except httpx2.TransportError:
        return httpx2.Response(502)


@pytest.fixture
def deliver(start, fleet):
    def deliver(*args, env=None):
        port = free_port()
        service = start("deliver", "--port", port, *args, env=fleet.kafka.env | (env or {}))
        service.port = port
        eventually(lambda: page(port, "/readyz").is_success)
        return service

    return deliver


def test_a_kill_during_an_outage_loses_nothing_and_leaks_nothing(deliver, fleet, receiver):
    receiver.answer = 503
    first = deliver("--webhook", receiver.url, "--verbose")
    fleet.emit(event("a"), event("a", 2, "resolved"))
    eventually(lambda: len(receiver.requests) > 2)
    metrics = page(first.port, "/metrics").text
    first.kill()
    first.wait()
    receiver.answer = None
    second = deliver("--webhook", receiver.url)
    assert ids(receiver.wait_for(2)) == ["a1", "a2"]
    assert second.stop() == 0
    # With the space, since a line's time or a port may hold these digits too.
    assert first.log.count(" 503") == first.log.count("Sink webhook: the receiver answered 503") == 1
    assert 'kernwatch_deliveries_total{outcome="retried",sink="webhook"} 0' not in metrics
    assert 'kernwatch_deliveries_total{outcome="delivered",sink="webhook"} 0' in metrics
    assert "s3cret" not in first.log + second.log + metrics


def test_a_second_process_stands_by_and_takes_over(deliver, fleet, receiver):
    first, second = deliver("--webhook", receiver.url), deliver("--webhook", receiver.url)
    eventually(lambda: "stands by" in second.log)
    fleet.emit(event("a"))
    receiver.wait_for(1)
    assert first.stop() == 0
    fleet.emit(event("a"), event("a", 2, "resolved"))
    assert ids(receiver.wait_for(2)) == ["a1", "a2"]


def test_alertmanager_and_standard_output(deliver, fleet, alertmanager):
    stdout = {"KERNWATCH_SINKS__OUT__TYPE": "file", "KERNWATCH_SINKS__OUT__PATH": "-"}
    service = deliver("--alertmanager", alertmanager.url, env=stdout)
    fleet.emit(event())
    [alert] = eventually(alertmanager.alerts)
    assert alert["annotations"]["summary"] == "gpu-a: GPU 3 fell off the PCIe bus (Xid 79)"
    time.sleep(1.5 * RESOLVE_TIMEOUT_S)
    assert alertmanager.firing() == ["a"]
    fleet.emit(event("a", 2, "resolved"))
    eventually(lambda: not alertmanager.alerts() and service.output.count("\n") == 2)
    assert ids(map(json.loads, service.output.splitlines())) == ["a1", "a2"]


def test_watch_keeps_an_alert_firing_until_its_incident_is_resolved(start, alertmanager, tmp_path):
    state, kmsg = ("--state-dir", tmp_path / "state"), DEPLOY / "examples/trial.kmsg"
    start("watch", *state, "--kmsg", kmsg, "--sysfs", tmp_path, "--alertmanager", alertmanager.url)
    [incident] = eventually(alertmanager.firing)
    time.sleep(1.5 * RESOLVE_TIMEOUT_S)
    assert alertmanager.firing("alertname") == ["gpu.xid"]
    assert run("resolve", *state, incident).returncode == 0
    eventually(lambda: not alertmanager.alerts(), timeout_s=120)  # half of the alert's own life


def test_an_unreachable_broker_is_said_once_and_waited_for(start, receiver):
    port, url = free_port(), receiver.url
    brokers = f"127.0.0.1:{free_port()}"
    service = start("deliver", "--brokers", brokers, "--webhook", url, "--alertmanager", url, "--port", port)
    eventually(lambda: "does not answer" in service.log)
    assert (page(port, "/healthz").status_code, page(port, "/readyz").status_code) == (200, 503)
    assert service.stop() == 0
    assert len(service.log.splitlines()) == 1
    assert receiver.requests == []


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("", "there is no sink"),
        ('webhook = "127.0.0.1/s3cret"', "sink webhook: the URL is not valid"),
        ('webhook = "http://127.0.0.1:1/"\nwebhook_secret = "s3cret!!!abc"', "not base64"),
        ('[sinks.p]\ntype = "pagerduty"\nrooting_key = "s3cret"', 'did you mean "routing_key"'),
        (
            '[sinks.p]\ntype = "pagerduty"\nurl = "http://127.0.0.1:1/"\nrouting_key = "s3cret"',
            "32 characters",
        ),
        ('[sinks.f]\ntype = "file"\npath = "-"\nconditions = ["links.*"]', 'no condition matches "links.*"'),
        ('[sinks."a/b"]\ntype = "file"\npath = "-"', "letters, digits"),
        ('webhook = "http://127.0.0.1:1/"\n[sinks.webhook]\ntype = "file"\npath = "-"', "same name"),
    ],
)
def test_a_wrong_setting_is_one_sentence(tmp_path, settings, said):
    (tmp_path / "k.toml").write_text(settings)
    result = run("deliver", "--config", tmp_path / "k.toml", "--brokers", "127.0.0.1:1")
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert said in result.stderr
    assert "s3cret" not in result.stderr


def test_a_filter_may_name_the_users_own_conditions():
    sink = {"type": "file", "path": "-", "conditions": ["storage.*", "custom.anything"]}
    rules = {"patterns": {"lustre": {"contains": "LustreError", "condition": "storage.lustre"}}}
    assert list(check_sinks(settings_from({"sinks": {"f": sink}, "rules": rules}))) == [("f", None)]


def test_a_test_event_is_marked_and_opens_and_resolves(tmp_path, pagerduty):
    config = tmp_path / "k.toml"
    keys = f'type = "pagerduty"\nurl = "{pagerduty.url}"\nrouting_key = "{pagerduty.key}"\nseverity = "fatal"'
    config.write_text(f"[sinks.pager]\n{keys}")
    assert run("test-sink", "pager", "--config", config).returncode == 0
    trigger, resolve = pagerduty.events
    assert trigger["payload"]["summary"].startswith("[TEST] ")
    assert (resolve["dedup_key"], pagerduty.alerts) == (trigger["dedup_key"], {})
    assert "choose from pager" in run("test-sink", "pagr", "--config", config).stderr
    assert "give --webhook URL" in run("test-sink", "webhook").stderr


def test_a_failed_test_says_why(receiver):
    receiver.answer = 401
    result = run("test-sink", "webhook", "--webhook", receiver.url)
    assert (result.returncode, result.stdout) == (2, "")
    assert "401 Unauthorized; check the credentials" in result.stderr
    assert {request.json["synthetic"] for request in receiver.requests} == {True}


def test_checking_sinks_sends_no_event(receivers, slack, pagerduty, alertmanager, tmp_path):
    well, archived = receivers(), receivers()
    archived.answer = 410
    sinks = {
        "hook": {"type": "webhook", "url": well.url},
        "chat": {"type": "slack", "url": slack.url},
        "pager": {"type": "pagerduty", "url": pagerduty.url, "routing_key": pagerduty.key},
        "am": {"type": "alertmanager", "url": f"{alertmanager.url}/,http://127.0.0.1:{free_port()}"},
        "file": {"type": "file", "path": str(tmp_path / "events")},
        "nowhere": {"type": "file", "path": str(tmp_path / "no" / "events")},
        "archived": {"type": "slack", "url": archived.url},
        "mistyped": {"type": "webhook", "url": "htp://"},
    }
    problems = dict(check_sinks(settings_from({"sinks": sinks})))
    assert [name for name, problem in problems.items() if problem] == [
        "am.2",
        "nowhere",
        "archived",
        "mistyped",
    ]
    assert len(problems) == 9
    assert well.events + slack.events + pagerduty.events + alertmanager.alerts() == []
