"""Real mounts and kernel limits, in namespaces of a test's own, where they touch nobody else."""

import contextlib
import ctypes
import functools
import os
import subprocess
import sys

from support.needs import REPOSITORY, missing, program

_INSIDE = "FAULTS_IN_NAMESPACE"
_DETACH = 2
_libc = ctypes.CDLL(None, use_errno=True)


def in_namespace(test):
    """Run a test in a second pytest, as the root of a new user and mount namespace."""

    @functools.wraps(test)
    def outside(**fixtures):
        unshare = [program("unshare"), "--map-root-user", "--mount"]
        if subprocess.run([*unshare, "true"], capture_output=True).returncode:
            missing("this user may not make namespaces")
        name = os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0]
        options = ["-q", "--tb=short", "-p", "no:cacheprovider"]
        options += ["--basetemp", fixtures["tmp_path"] / "inside"]
        done = subprocess.run(
            [*unshare, sys.executable, "-m", "pytest", *options, name],
            env=os.environ | {_INSIDE: "1"},
            cwd=REPOSITORY,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        if "1 passed" not in done.stdout:
            missing(done.stdout)

    return test if os.environ.get(_INSIDE) else outside


def mount(kind, target, options="", *, source="none", flags=0):
    target.mkdir(parents=True, exist_ok=True)
    if _libc.mount(os.fsencode(source), bytes(target), kind.encode(), flags, options.encode()):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(target))


def bind(source, target):
    mount("", target, source=source, flags=4096)


def unmount(target):
    assert _libc.umount2(bytes(target), _DETACH) == 0, os.strerror(ctypes.get_errno())


@contextlib.contextmanager
def hanging(target):
    """Cover a directory with a file system whose server never answers."""
    try:
        fd = os.open("/dev/fuse", os.O_RDWR)
    except OSError as error:
        missing(f"FUSE is not available: {error}")
    mount("fuse", target, f"fd={fd},rootmode=40000,user_id=0,group_id=0")
    try:
        yield
    finally:
        os.close(fd)
        unmount(target)
