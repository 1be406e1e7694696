"""One broker with a listener for each way of securing a cluster, and ACLs in force."""

import subprocess

from driftloop.tools.broker.local import HOST, free_ports
from tests.support.kafka import local_broker

PASSWORD = "correct-horse-battery"
KEY_PASSWORD = "staple-of-the-key"
USER = "driftloop"

_NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
_SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
_PLAIN = (
    f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
)


def make_certificates(folder):
    """ca.pem signs broker.pem and client.pem, but not stranger.pem. Each has its .key."""

    def openssl(line):
        subprocess.run(["openssl", *line.split()], cwd=folder, check=True, capture_output=True)

    for name in ("ca", "stranger"):
        usage = "-addext keyUsage=keyCertSign,digitalSignature"
        openssl(f"req -x509 {_NEW_KEY} {usage} -subj /CN={name} -keyout {name}.key -out {name}.pem")
    (folder / "names").write_text(f"subjectAltName=IP:{HOST}\nauthorityKeyIdentifier=keyid\n")
    signer = "-CA ca.pem -CAkey ca.key -CAcreateserial -extfile names"
    for name in ("broker", "client"):
        openssl(f"req {_NEW_KEY} -subj /CN={name} -keyout {name}.key -out {name}.csr")
        openssl(f"x509 -req {signer} -in {name}.csr -out {name}.pem")
    openssl(f"pkcs8 -topk8 -v2 aes256 -in client.key -passout pass:{KEY_PASSWORD} -out locked.key")
    keystore = (folder / "broker.key").read_text() + (folder / "broker.pem").read_text()
    (folder / "keystore.pem").write_text(keystore)


def secured_broker(folder):
    """LOCAL and MUTUAL may do anything; USER, on SCRAM or CLEAR, only what ACLs allow.

    LOST advertises a port on which nothing listens.
    """
    listeners = {
        "SCRAM": "SASL_SSL",
        "CLEAR": "SASL_PLAINTEXT",
        "MUTUAL": "SSL",
        "LOST": "PLAINTEXT",
    }
    broker = local_broker(
        listeners=listeners,
        format_options=[f"--add-scram=SCRAM-SHA-512=[name={USER},password={PASSWORD}]"],
        properties={
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:CN=client",
            "auto.create.topics.enable": "true",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "keystore.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": folder / "ca.pem",
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.scram.sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.scram.scram-sha-512.sasl.jaas.config": _SCRAM,
            "listener.name.clear.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.clear.plain.sasl.jaas.config": _PLAIN,
        },
    )
    make_certificates(folder)
    addresses = {name: broker.address(name) for name in ("LOCAL", "CONTROLLER", *listeners)}
    addresses["LOST"] = f"{HOST}:{free_ports(1)[0]}"
    broker.properties["advertised.listeners"] = ",".join(map("://".join, addresses.items()))
    return broker
