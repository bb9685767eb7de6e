from ..workspace import Workspace

DERIVED_TABLES = ()


def summarise(work: Workspace) -> None:
    pass
