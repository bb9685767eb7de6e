import signal

import pytest

from profwatch_handlers.synthetic import Job, write_job
from support.daemon import Daemon, eventually
from support.fleets import contents
from support.s3 import S3Server


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="module")
def host(s3, tmp_path_factory):
    host = Daemon(tmp_path_factory.mktemp("host"), env=s3.env)
    write_job(Job(ranks=12, steps=1, layers=1), host.root)
    host.run("scan")
    return host


def test_a_hub_collects_from_s3_and_fetches_events_from_it(s3, host, tmp_path):
    hub = Daemon(tmp_path, env=s3.env)
    host.run("publish", "s3://results/a/b", "--events")
    hub.run("collect", "s3://results/a/b/")
    assert contents(hub, artifacts=False) == contents(host, artifacts=False)
    count = ("sql", "--job", 1, "SELECT count(*) AS n FROM events")
    assert hub.json(*count) == host.json(*count)
    assert s3.addresses() == {"127.0.0.1"}


def test_wrong_credentials_are_explained(s3, tmp_path):
    hub = Daemon(tmp_path, env=s3.env | {"AWS_SECRET_ACCESS_KEY": "wrong"})
    assert "AWS_" in hub.run("collect", "s3://results", expect=1).stderr


def test_sending_goes_on_after_the_store_and_the_daemon_stop_midway(s3, host, tmp_path):
    url, prefix = "s3://results/outage", f"outage/{host.state.origin()}"
    host.configure({"publish.destination": url, "publish.interval": "1s", "publish.events": True})
    with host:
        eventually(lambda: s3.objects(f"{prefix}/manifests"))
        host.process.send_signal(signal.SIGSTOP)
        before = s3.objects(prefix)
        s3.stop()
        host.process.send_signal(signal.SIGCONT)
        assert sum(name.startswith("manifests/") for name in before) < 12
        eventually(lambda: host.metric("profwatch_publish_up") == 0)
        assert url in host.run("publish", expect=1).stderr
        host.stop(signal.SIGKILL)
        host.start()
        s3.start()
        eventually(lambda: host.metric("profwatch_publish_waiting") == 0)
    after = s3.objects(prefix)
    assert before.items() < after.items()
    assert sum(name.startswith("manifests/") for name in after) == 12
    hub = Daemon(tmp_path, env=s3.env)
    hub.run("collect", url, "--events")
    assert contents(hub) == contents(host)
