"""Local HTTP receivers: a plain one, and stand-ins for PagerDuty and Slack with their documented rules."""

import contextlib
import json
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.processes import eventually


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes
    at: float
    status: int = 0

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """Takes any POST. Set `answer` to a status, or to `(status, headers, body)`, to make it refuse."""

    path = "/hook/s3cret-t0ken"

    def __init__(self, port=0, tls=None):
        self.requests = []
        self.answer = None
        self.next_answers = []  # each is given once, before `answer`
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
        self._server.receiver = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}{self.path}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def events(self):
        """The bodies that it accepted, in order."""
        return [each.json for each in self.requests if each.method == "POST" and each.status < 300]

    def wait_for(self, count):
        eventually(lambda: len(self.events) >= count)
        return self.events

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def judge(self, request):
        return 200

    def respond(self, request):
        with self._lock:
            answer = self.next_answers.pop(0) if self.next_answers else self.answer
            answer = answer(request) if callable(answer) else answer
            answer = answer or (self.judge(request) if request.method == "POST" else 405)
            request.status, headers, body = (answer, {}, b"") if isinstance(answer, int) else answer
            self.requests.append(request)
        return request.status, headers, body

    def accepted_within(self, seconds):
        return sum(each.status < 300 and each.at > time.monotonic() - seconds for each in self.requests)


class PagerDutyReceiver(Receiver):
    """Events API v2. `alerts` holds the open ones by dedup key."""

    path = "/v2/enqueue"
    key = "R0" * 16

    def __init__(self):
        super().__init__()
        self.alerts = {}

    def judge(self, request):
        if self.accepted_within(60) >= 120:
            return 429
        if request.json.get("routing_key") != self.key:
            return 400, {}, b"Invalid routing key"
        if len(request.body) > 512 * 1024 or not self._valid(event := request.json):
            return 400, {}, b'{"status":"invalid event","message":"Event object is invalid"}'
        if event["event_action"] == "trigger":
            self.alerts[event["dedup_key"]] = event["payload"]
        elif event["event_action"] == "resolve":
            self.alerts.pop(event["dedup_key"], None)
        return 202

    def _valid(self, event):
        payload = event.get("payload", {})
        complete = (
            0 < len(payload.get("summary", "")) <= 1024
            and payload.get("source")
            and payload.get("severity") in ("critical", "error", "warning", "info")
        )
        return 0 < len(event.get("dedup_key", "")) <= 255 and (
            complete
            if event.get("event_action") == "trigger"
            else event.get("event_action") in ("acknowledge", "resolve")
        )


class SlackReceiver(Receiver):
    """An incoming webhook: about one message a second, with a burst of one more."""

    path = "/services/T0000000/B0000000/s3cret-t0ken"

    def judge(self, request):
        if self.accepted_within(1) >= 2:
            return 429, {"Retry-After": "1"}, b"rate_limited"
        message = request.json
        blocks = message.get("blocks", [])
        if not message.get("text") and not blocks:
            return 400, {}, b"no_text"
        if len(blocks) > 50 or not all(map(self._valid, blocks)):
            return 400, {}, b"invalid_blocks"
        return 200, {}, b"ok"

    def _valid(self, block):
        texts = block["elements"] if block["type"] == "context" else [block["text"]]
        most = 150 if block["type"] == "header" else 3000
        return 0 < len(texts) <= 10 and all(0 < len(text["text"]) <= most for text in texts)


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with contextlib.suppress(ConnectionError):  # the sender may have been killed or cut off
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body, time.monotonic())
        status, headers, answer = self.server.receiver.respond(request)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(answer)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_HEAD = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def receivers():
    """`receivers()` starts another receiver, until the test ends."""
    started = []

    def start(kind=Receiver, **options):
        started.append(kind(**options))
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture
def receiver(receivers):
    return receivers()


@pytest.fixture
def pagerduty(receivers):
    return receivers(PagerDutyReceiver)


@pytest.fixture
def slack(receivers):
    return receivers(SlackReceiver)
