"""Adds what ties a framework to the device, where no source has it: launch flows and scopes."""

from __future__ import annotations

from ..engine import fetch_rows
from ..tables import EVENTS
from ..workspace import Workspace
from .launches import link_launches
from .scopes import add_scope_layer


def link(work: Workspace) -> None:
    if not work.has(EVENTS):
        return
    processes = fetch_rows(work.db, "SELECT pid, lower(name) AS name, role, device FROM processes")
    roles = {process["role"] for process in processes}
    names = {process["name"] for process in processes}
    if "framework" in roles and roles & {"device", "communication"}:
        link_launches(work, mindspore="mindspore" in names)
    if "scope" not in roles and roles & {"cpu", "device"}:
        add_scope_layer(work, processes)
