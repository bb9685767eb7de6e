from ..workspace import Workspace


def diagnose(work: Workspace) -> None:
    pass
