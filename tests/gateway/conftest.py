import ssl
import subprocess

import pytest
from gateway.rig import HOST, RawProvider, policy, running
from support.needs import need_program


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "provider.pem"
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -addext"
    names = f"subjectAltName=DNS:{HOST},IP:127.0.0.1"
    files = ["-out", path, "-keyout", path.with_suffix(".key")]
    subprocess.run(
        [need_program("openssl"), *command.split(), names, *files], check=True, capture_output=True
    )
    return path


@pytest.fixture
def tls(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    return context


@pytest.fixture
def provider():
    with RawProvider() as server:
        yield server


@pytest.fixture
def gateway():
    with running() as server:
        yield server


@pytest.fixture
def transcript(tmp_path):
    return tmp_path / "trial" / "transcript.zst"


@pytest.fixture
def lease(gateway, provider, transcript):
    return gateway.open("trial", policy(provider.url), transcript)
