import ipaddress
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from profwatch_handlers.synthetic import Job, write_job
from support.daemon import Daemon, eventually
from support.fleets import contents
from support.ray_cluster import RayCluster


@pytest.fixture(scope="module")
def cluster():
    with RayCluster() as cluster:
        yield cluster


def test_a_backfill_that_loses_a_node_gives_the_catalog_of_a_local_scan(cluster, tmp_path):
    local = Daemon(tmp_path / "local")
    # With one attempt, a loss that was blamed on the profile would fail it.
    settings = {"roots": [{"path": local.root}], "workers.attempts": 1}
    driver = Daemon(tmp_path / "driver", settings, env=cluster.env)
    first, *_ = write_job(Job(ranks=4, steps=1, layers=1), local.root)
    broken = local.root / "broken_ascend_pt/ASCEND_PROFILER_OUTPUT"
    broken.mkdir(parents=True)
    (broken / "trace_view.json").write_bytes(b"\0" * 100)
    local.run("scan", expect=1)

    node = cluster.add_node()
    with ThreadPoolExecutor() as pool:
        scan = pool.submit(driver.run, "scan", "--ray", cluster.address, expect=1)
        eventually(lambda: cluster.is_parsing(node) or scan.done(), patience=180)
        addresses = cluster.addresses()
        cluster.kill(node)
    assert "was lost with its node" in scan.result().stderr
    assert contents(driver) == contents(local)
    assert len(contents(driver)["jobs"]) == 1
    assert all(ipaddress.ip_address(a.removeprefix("::ffff:")).is_loopback for a in addresses)

    # The earlier result travels to the node, so what is unchanged is not read again.
    kernels = first.path / "ASCEND_PROFILER_OUTPUT/kernel_details.csv"
    kernels.write_text("".join(kernels.read_text().splitlines(keepends=True)[:-1]))
    shutil.rmtree(broken.parent)
    local.run("scan")
    driver.run("scan", "--ray", cluster.address)
    assert driver.value("SELECT max(revision) FROM profiles") == 2
    assert contents(driver) == contents(local)


def test_a_workers_limits_hold_on_a_node(cluster, tmp_path):
    settings = {"workers.memory": "1kB", "workers.attempts": 1}
    driver = Daemon(tmp_path, settings, env=cluster.env)
    write_job(Job(ranks=1), driver.root)
    driver.run("scan", "--ray", cluster.address, expect=1)
    assert driver.rows("SELECT code FROM problems") == [{"code": "worker_memory"}]


def test_a_running_daemon_is_not_handed_the_backfill(cluster, tmp_path):
    with Daemon(tmp_path, env=cluster.env) as daemon:
        assert "already running" in daemon.run("scan", "--ray", cluster.address, expect=1).stderr
