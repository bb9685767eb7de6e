"""Runs a function in a process of its own, at low priority and under limits."""

from .pool import Cancelled, TaskFailed, Workers, WorkerStopped
from .task import Task

__all__ = ["Cancelled", "Task", "TaskFailed", "WorkerStopped", "Workers"]
