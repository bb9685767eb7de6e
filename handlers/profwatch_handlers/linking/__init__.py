from ..workspace import Workspace


def link(work: Workspace) -> None:
    pass
