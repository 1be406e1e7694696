"""Finding out within seconds why a cluster cannot be used."""

import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import ClusterMetadata  # type: ignore[attr-defined]

from driftloop.errors import ClusterError
from driftloop.settings import Settings
from driftloop.streaming.kafka import clients

SILENCE_SECONDS = 10.0
# After a first failure, the other bootstrap servers get this long to answer.
GRACE_SECONDS = 2.0
CONNECT_SECONDS = 3.0


def check_cluster(settings: Settings) -> ClusterMetadata:
    """Return the cluster's brokers, or raise a ClusterError that names the cause."""
    metadata = _fetch_metadata(settings)
    unreachable = unreachable_brokers(metadata)
    if unreachable and len(unreachable) == len(metadata.brokers):
        raise ClusterError(_advertised(settings, ", ".join(unreachable)))
    return metadata


def unreachable_brokers(metadata: ClusterMetadata) -> list[str]:
    """The advertised addresses that take no connection from here."""
    addresses = [(each.host, each.port) for each in metadata.brokers.values()]
    with ThreadPoolExecutor(16) as pool:
        reached = list(pool.map(_connects, addresses))
    return [f"{host}:{port}" for (host, port), ok in zip(addresses, reached, strict=True) if not ok]


def _connects(address: tuple[str | None, int]) -> bool:
    try:
        socket.create_connection(address, CONNECT_SECONDS).close()
    except OSError:
        return False
    return True


def _fetch_metadata(settings: Settings) -> ClusterMetadata:
    errors: list[KafkaError] = []
    client = clients.admin(settings, error_cb=errors.append)
    deadline = time.monotonic() + SILENCE_SECONDS
    timeout = 0.5
    while (left := deadline - time.monotonic()) > 0:
        try:
            return client.list_topics(f"{settings.pipeline}.metrics", min(timeout, left))
        except KafkaException:
            client.poll(0)
        if errors:
            deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
        timeout *= 2
    raise ClusterError(clients.redact(_explain(settings, errors), settings))


def _explain(settings: Settings, errors: list[KafkaError]) -> str:
    said = {error.code(): error.str() for error in reversed(errors)}
    everything = " ".join(error.str() for error in errors)
    at = f"Kafka at {settings.bootstrap}"
    if KafkaError._AUTHENTICATION in said:
        return _refused_login(settings, said[KafkaError._AUTHENTICATION])
    if problem := _tls_problem(settings, everything):
        return f"Cannot set up TLS with {at}: {problem}"
    tried = set(re.findall(r"(\S+?:\d+)/\d+: ", re.sub(r"\w+://", "", everything)))
    if advertised := tried - set(settings.bootstrap.split(",")):
        return _advertised(settings, ", ".join(sorted(advertised)))
    if KafkaError._RESOLVE in said:
        return f"Cannot find {at}: the host name does not resolve. Check --bootstrap."
    if "refused" in everything:
        return (
            f"There is no {at}: the connection was refused. "
            "Start one with `driftloop broker`, or point --bootstrap at your cluster."
        )
    # librdkafka reports a connection that the broker closes only as all brokers being down.
    closed = said.keys() == {KafkaError._ALL_BROKERS_DOWN}
    if closed or re.search("Disconnected|Invalid response size|reset by peer", everything):
        return (
            f"{at} closed the connection. Its listener probably expects other security than "
            f"{describe_security(settings)}: check the port, and the settings under [kafka]."
        )
    return (
        f"{at} did not answer. Check --bootstrap, that it is a broker's port, and any firewall."
        + (f" The client said: {errors[0].str()}" if errors else "")
    )


def _refused_login(settings: Settings, said: str) -> str:
    kafka, at = settings.kafka, f"Kafka at {settings.bootstrap}"
    if offered := re.search(r"supported mechanisms: ?([\w,-]*)", said):
        remedy = f"Set sasl_mechanism to one of: {offered[1]}" if offered[1] else "Leave SASL out"
        return f"{at} does not take {kafka.sasl_mechanism or 'this SASL mechanism'}. {remedy}."
    user = f" of user {kafka.username!r} ({kafka.sasl_mechanism})" if kafka.username else ""
    return f"{at} refused the credentials{user}. Check username and password under [kafka]."


def _tls_problem(settings: Settings, said: str) -> str | None:
    if "certificate verify failed" in said:
        return (
            "its certificate is not trusted, or is for another host name. Set ca_file under "
            "[kafka] to the authority that signed it, and connect by a name that it lists."
        )
    if re.search("alert (bad certificate|certificate|unknown ca)", said):
        if settings.kafka.certificate_file:
            return "it does not accept the client certificate in certificate_file."
        return "it asks for a client certificate. Set certificate_file and key_file under [kafka]."
    if "SSL handshake failed" in said:
        return "the handshake failed. If this listener has no TLS, set tls = false under [kafka]."
    return None


def describe_security(settings: Settings) -> str:
    login = settings.kafka.sasl_mechanism or "no login"
    return f"{'TLS' if settings.kafka.uses_tls else 'plain text'} with {login}"


def _advertised(settings: Settings, addresses: str) -> str:
    return (
        f"Kafka at {settings.bootstrap} answers, but sends clients on to {addresses}, which cannot "
        "be reached from here. Correct the broker's advertised.listeners, or bootstrap from the "
        "listener that is meant for this network."
    )
