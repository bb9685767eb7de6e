from ..workspace import Workspace


def write_automatic_timeline(work: Workspace) -> None:
    pass
