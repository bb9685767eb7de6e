"""Every stream that is decoded, one to a file."""

from __future__ import annotations

from . import (
    aicore,
    aicpu,
    api_event,
    capture_op_info,
    capture_stream_info,
    context_id_info,
    dictionaries,
    expand_stream_spec,
    ffts_profile,
    frequency,
    graph_id_map,
    hccl_info,
    hccl_op_info,
    hwts,
    msproftx,
    node_basic_info,
    npu_mem,
    npu_module_mem,
    stars_soc,
    task_memory_info,
    task_track,
    tensor_info,
    ts_track,
)

HOST = (
    api_event.STREAM,
    task_track.STREAM,
    node_basic_info.STREAM,
    tensor_info.STREAM,
    context_id_info.STREAM,
    expand_stream_spec.STREAM,
    dictionaries.NAMES,
    dictionaries.TYPES,
    graph_id_map.STREAM,
    hccl_info.STREAM,
    hccl_op_info.STREAM,
    capture_stream_info.STREAM,
    capture_op_info.FIXED,
    capture_op_info.VARIABLE,
    msproftx.STREAM,
    task_memory_info.STREAM,
)
DEVICE = (
    stars_soc.STREAM,
    hwts.STREAM,
    ffts_profile.STREAM,
    aicore.STREAM,
    ts_track.STREAM,
    aicpu.STREAM,
    frequency.UNTYPED,
    frequency.TYPED,
    npu_mem.STREAM,
    npu_module_mem.STREAM,
)
#: Known only in the form that has a record for each task.
BY_TASK = (ffts_profile.STREAM, aicore.STREAM)
