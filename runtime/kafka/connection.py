"""Connecting librdkafka's clients: the one place where brokers, TLS and SASL become its settings."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from kernwatch.model.errors import ConfigError
from kernwatch.model.settings.root import Settings
from kernwatch.runtime.health import Health
from kernwatch.runtime.kafka.oauth import TokenError, TokenSource

log = logging.getLogger(__name__)

# librdkafka reports every reconnection; kernwatch says once what is wrong, and `--verbose` shows the rest.
LIBRARY_LOG = logging.getLogger("librdkafka")

NO_TOKEN_S = 3  # how soon a client that began without a token asks again

Client = AdminClient | Consumer | Producer
C = TypeVar("C", bound=Client)


def missing_topic(name: str) -> str:
    return f"{name} does not exist; `kernwatch process` or `kernwatch topics` creates it"


class Connection:
    """Makes clients, and remembers why they cannot reach a broker so that it is logged only once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._tokens = TokenSource(settings.kafka)
        self._token_problem: str | None = None
        self._warned: set[str] = set()
        self._unreachable = f"Kafka at {settings.brokers} does not answer; check --brokers"
        self.problem = self._unreachable

    def admin(self) -> AdminClient:
        return self._client(AdminClient, {})

    def producer(self, extra: Mapping[str, Any] = {}) -> Producer:
        """Partitions as Faust does, keeps order, and retries for as long as an outage lasts."""
        defaults = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            "message.timeout.ms": 0,
            "linger.ms": 0,
        }
        options = defaults | dict(extra)
        if "compression.type" in options:  # a writer says whether to compress, and the site says how
            options["compression.type"] = self._settings.kafka.compression
        return self._client(Producer, options)

    def consumer(self, reader: str, extra: Mapping[str, Any] = {}) -> Consumer:
        """Commits only when told to."""
        defaults = {
            "group.id": self._settings.topics.group(reader),
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
        }
        return self._client(Consumer, defaults | dict(extra))

    def partition_counts(self, client: Client, timeout_s: float = 3) -> dict[str, int] | None:
        """Every topic's count, or None while no broker answers, when `problem` says why."""
        try:
            # Asking for one topic by name would make some brokers create it.
            topics = client.list_topics(timeout=timeout_s).topics
        except KafkaException:
            # Polling delivers the error callbacks, but would take a record from a consumer that is reading.
            if not (isinstance(client, Consumer) and client.assignment()):
                client.poll(0)
            return None
        return {name: len(topic.partitions) for name, topic in topics.items() if not topic.error}

    def wait_for(
        self, client: Client, topics: Collection[str], stop: threading.Event, health: Health
    ) -> bool:
        """Wait for a broker that has these topics. False if asked to stop first."""
        while not stop.is_set():
            health.beat()
            counts = self.partition_counts(client)
            if counts is None:
                self.warn_once(self.problem)
            elif missing := [topic for topic in topics if topic not in counts]:
                self.warn_once(f"Topic {missing_topic(missing[0])}")
            else:
                self.recovered()
                return True
            stop.wait(0.5)
        return False

    def warn_once(self, problem: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            log.warning("%s. Waiting.", problem)

    def recovered(self) -> None:
        self.problem = self._unreachable
        if self._warned:
            self._warned.clear()
            log.info("Kafka is ready.")

    def _on_error(self, error: KafkaError) -> None:
        LIBRARY_LOG.debug("%s", error)
        where = f"Kafka at {self._settings.brokers}"
        if self._token_problem:
            self.problem = self._token_problem
        elif error.code() == KafkaError._AUTHENTICATION:
            self.problem = f"{where} refused the login; check kafka.username, password and mechanism"
        elif error.code() == KafkaError._SSL:
            self.problem = f"The TLS handshake with {where} failed; check kafka.tls and kafka.ca_file"

    def _token_callback(self) -> Callable[[str], tuple[str, float, str, dict[str, str]]]:
        """A client cannot be made without a token, so one that no broker takes stands in for its first.

        An issuer that is down is then an outage like any other, and is waited for.
        """
        has_had_one = False

        def callback(_: str) -> tuple[str, float, str, dict[str, str]]:
            nonlocal has_had_one
            try:
                token, expires = self._tokens.token()
                has_had_one, self._token_problem = True, None
            except TokenError as error:
                self.problem = self._token_problem = str(error)
                if has_had_one:
                    raise
                token, expires = "none", time.time() + NO_TOKEN_S
            return token, expires, "kernwatch", self._settings.kafka.extensions

        return callback

    def _client(self, kind: Callable[[dict[str, Any]], C], extra: Mapping[str, Any]) -> C:
        try:
            return kind(self._config(extra))
        except KafkaException as refusal:  # such as a certificate that is none; no setting's value is quoted
            raise ConfigError(
                f"Kafka's client refuses its settings ({refusal.args[0].str()}); check those under [kafka]."
            ) from None

    def _config(self, extra: Mapping[str, Any]) -> dict[str, Any]:
        kafka = self._settings.kafka
        for name in filter(None, (kafka.ca_file, kafka.cert_file, kafka.key_file)):
            if not Path(name).is_file():
                raise ConfigError(f"there is no file {name}; check the TLS files under [kafka].")
        transport = "ssl" if kafka.uses_tls else "plaintext"
        config: dict[str, Any] = {
            "bootstrap.servers": self._settings.brokers,
            "client.id": "kernwatch",
            "allow.auto.create.topics": False,
            "reconnect.backoff.max.ms": 2000,
            "logger": LIBRARY_LOG,
            "error_cb": self._on_error,
            "security.protocol": f"sasl_{transport}" if kafka.username or kafka.uses_oauth else transport,
            "ssl.ca.location": kafka.ca_file,
            "ssl.certificate.location": kafka.cert_file,
            "ssl.key.location": kafka.key_file or kafka.cert_file,
        }
        if kafka.uses_oauth:
            config |= {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": self._token_callback()}
        elif kafka.password:
            login = {"sasl.username": kafka.username, "sasl.password": kafka.password.reveal()}
            config |= {"sasl.mechanism": kafka.mechanism} | login
        return {key: value for key, value in config.items() if value is not None} | dict(extra)
