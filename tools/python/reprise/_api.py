"""The part of the public C API that this package calls.

tests/python/test_api.py has the C compiler compare every line here with the headers.
"""

import ctypes
import enum
import functools
from ctypes import c_bool, c_char, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

from reprise import _library

MAX_RANK = 8
VARIES = -1


class Code(enum.IntEnum):
    INVALID_ARGUMENT = 1
    OUT_OF_RANGE = 3
    UNSUPPORTED = 8


class DType(enum.IntEnum):
    BOOL = 1
    U8 = 2
    U16 = 3
    U32 = 4
    U64 = 5
    I8 = 6
    I16 = 7
    I32 = 8
    I64 = 9
    F16 = 10
    BF16 = 11
    F32 = 12
    F64 = 13


class SlotKind(enum.IntEnum):
    INPUT = 0
    STATE = 1
    OUTPUT = 2
    SCALAR = 3
    DIM = 4
    RANGE = 5


class Counter(enum.IntEnum):
    LIVE_BYTES = 0
    KERNELS_COMPILED = 1
    PLANS_BUILT = 2
    RUNS = 3
    BYTES_SENT = 4
    MESSAGES_SENT = 5
    POOLED_BYTES = 8
    PEAK_BYTES = 9
    LIMIT_BYTES = 10


class Combine(enum.IntEnum):
    SET = 0
    ADD = 1
    MUL = 2
    MAX = 3
    MIN = 4


class Reduction(enum.IntEnum):
    MEAN = 4


class Loss(enum.IntEnum):
    MEAN = 0
    SUM = 1
    EACH = 2


class ProfileFormat(enum.IntEnum):
    TABLE = 0
    JSON = 1
    TRACE = 2
    HTML = 3


# By the prefix of their constants.
ENUMS: dict[type[enum.IntEnum], str] = {
    Code: "RP_",
    DType: "RP_",
    SlotKind: "RP_SLOT_",
    Counter: "RP_COUNTER_",
    Combine: "RP_COMBINE_",
    Reduction: "RP_",
    Loss: "RP_LOSS_",
    ProfileFormat: "RP_PROFILE_",
}


class Sized(ctypes.Structure):
    """Options that start with their size."""

    def __init__(self, **fields: Any) -> None:
        known = [field[0] for field in self._fields_[1:]]
        if unknown := [name for name in fields if name not in known]:
            raise TypeError(f"there is no option {unknown[0]!r}, only {', '.join(known)}")
        super().__init__(ctypes.sizeof(self), **fields)


class Shape(ctypes.Structure):
    _fields_ = (("rank", c_int), ("extents", c_int64 * MAX_RANK))


class Axes(ctypes.Structure):
    _fields_ = (("count", c_int), ("items", c_int * MAX_RANK))


class Range(ctypes.Structure):
    _fields_ = (("start", c_int64), ("length", c_int64))


class Array(ctypes.Structure):
    _fields_ = (("dtype", c_int), ("shape", Shape), ("data", c_void_p))


class GraphId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_uint8 * 16),)


class SlotInfo(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", c_char_p),
        ("dtype", c_int),
        ("shape", Shape),
        ("updated", c_bool),
        ("has_initial", c_bool),
        ("initial", c_double),
    )


class DeviceInfo(ctypes.Structure):
    _fields_ = (("name", c_char * 64), ("live_bytes", c_uint64))


class DeviceOptions(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("threads", c_int),
        ("timeout_ms", c_int),
        ("cache", c_char_p),
        ("target", c_char_p),
        ("queue_length", c_int),
        ("memory_limit", c_uint64),
        ("separate", c_bool),
        ("tf32", c_bool),
        ("bundles", ctypes.POINTER(c_char_p)),
        ("bundle_count", c_size_t),
        ("no_jit", c_bool),
        ("token", c_char_p),
        ("ca", c_char_p),
        ("key", c_char_p),
        ("server_fingerprint", c_char_p),
    )


class ConvOptions(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("stride", c_int64 * 3),
        ("padding", c_int64 * 3),
        ("dilation", c_int64 * 3),
        ("groups", c_int64),
        ("output_padding", c_int64 * 3),
    )


class PoolOptions(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("stride", c_int64 * 3),
        ("padding", c_int64 * 3),
        ("dilation", c_int64 * 3),
        ("ceil_mode", c_bool),
        ("exclude_padding", c_bool),
    )


class SgdOptions(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("momentum", c_double),
        ("weight_decay", c_double),
        ("nesterov", c_bool),
    )


class AdamOptions(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("beta1", c_double),
        ("beta2", c_double),
        ("epsilon", c_double),
        ("weight_decay", c_double),
        ("step_name", c_char_p),
    )


class Roofline(ctypes.Structure):
    _fields_ = (("gflops_per_s", c_double), ("gb_per_s", c_double))


class ProfileOptions(Sized):
    _fields_ = (
        ("size", c_size_t),
        ("steps", c_uint64),
        ("feed", c_void_p),
        ("context", c_void_p),
        ("upload_inputs", c_bool),
        ("skip_roofline", c_bool),
        ("roofline", Roofline),
    )


class PlanRequest(ctypes.Structure):
    _fields_ = (("graph", c_void_p), ("target", c_char_p), ("dims", ctypes.POINTER(c_int64)))


STRUCTS: dict[str, type[ctypes.Structure]] = {
    "rp_shape": Shape,
    "rp_axes": Axes,
    "rp_range": Range,
    "rp_array": Array,
    "rp_graph_id": GraphId,
    "rp_slot_info": SlotInfo,
    "rp_device_info": DeviceInfo,
    "rp_device_options": DeviceOptions,
    "rp_conv_options": ConvOptions,
    "rp_pool_options": PoolOptions,
    "rp_sgd_options": SgdOptions,
    "rp_adam_options": AdamOptions,
    "rp_roofline": Roofline,
    "rp_profile_options": ProfileOptions,
    "rp_plan_request": PlanRequest,
}

# Any other pointer is a c_void_p, and any other name an enum.
PLAIN_TYPES: dict[str, Any] = {
    "void": None,
    "bool": c_bool,
    "int": c_int,
    "double": c_double,
    "size_t": c_size_t,
    "int64_t": c_int64,
    "uint64_t": c_uint64,
    "rp_dim": c_int64,
    "rp_status": c_void_p,
    "const char *": c_char_p,
}

T = "rp_tensor *"
LIST = "rp_tensor *const *, size_t"
OUT = "rp_tensor **"
TEXT = "const char *"
CAPTURE = "rp_capture *"
REPLAY = "rp_replay *"
ARRAY = "const rp_array *"

# The functions of each type, without their prefix.
PROTOTYPES = {
    # status.h, array.h
    "rp_code(rp_status)": "status_code",
    f"{TEXT}(rp_status)": "status_message",
    "void(rp_status)": "status_free",
    "void(void *)": "free",
    f"{TEXT}(void)": "version",
    "void(rp_array *)": "array_release",
    # device.h, read.h, dlpack.h
    f"rp_status({TEXT}, const rp_device_options *, rp_device **)": "device_open",
    f"rp_status({TEXT}, const rp_device_options *, rp_device_info **, size_t *)": "device_list",
    "void(rp_device *)": "device_release",
    "rp_status(rp_device *)": "device_sync device_trim",
    "rp_status(rp_device *, uint64_t)": "device_seed",
    "rp_status(uint64_t)": "seed_all",
    "rp_status(rp_device *, rp_counter, uint64_t *)": "device_counter",
    f"rp_status(rp_device *, {ARRAY}, {OUT})": "tensor_upload",
    f"rp_status({T}, {ARRAY})": "tensor_write",
    f"rp_status({T}, rp_device *, {OUT})": "tensor_to",
    f"void({T})": "tensor_release",
    f"rp_dtype(const {T})": "tensor_dtype",
    f"rp_shape(const {T})": "tensor_shape",
    f"rp_status({LIST}, rp_reading **)": "reading_start",
    "bool(rp_reading *, int)": "reading_wait",
    "rp_status(rp_reading *, rp_array *)": "reading_finish",
    # graph.h, bundle.h
    f"rp_status({TEXT}, rp_graph **)": "graph_load",
    f"rp_status(const rp_graph *, {TEXT})": "graph_save",
    "void(rp_graph *)": "graph_release",
    "rp_graph_id(const rp_graph *)": "graph_get_id",
    "size_t(const rp_graph *, rp_slot_kind)": "graph_slot_count",
    "rp_slot_info(const rp_graph *, rp_slot_kind, size_t)": "graph_slot",
    "rp_status(const rp_graph *, char **)": "graph_to_text",
    f"rp_status(const rp_plan_request *, size_t, const rp_bundle_options *, {TEXT})": (
        "bundle_compile"
    ),
    # replay.h, profile.h
    "rp_status(rp_device *, rp_graph *, rp_replay **)": "replay_create",
    f"void({REPLAY})": "replay_release",
    f"rp_status({REPLAY}, {TEXT}, {T})": "replay_bind",
    f"rp_status({REPLAY}, {TEXT}, {ARRAY})": "replay_write",
    f"rp_status({REPLAY}, {REPLAY})": "replay_share_state",
    f"rp_status({REPLAY}, {TEXT}, double)": "replay_set",
    f"rp_status({REPLAY}, {TEXT}, int64_t)": "replay_set_integer",
    f"rp_status({REPLAY})": "replay_run",
    f"rp_status({REPLAY}, {ARRAY}, const double *, rp_reading **)": "replay_submit",
    f"rp_status({REPLAY}, {ARRAY}, const double *, {ARRAY})": "replay_call",
    f"rp_status({REPLAY}, {TEXT}, {OUT})": "replay_get",
    f"rp_status({REPLAY}, {TEXT})": (
        "replay_save replay_save_state replay_load_state replay_load_inputs"
    ),
    f"rp_status({TEXT}, {TEXT}, char **)": "companion_path",
    f"rp_status({REPLAY}, const rp_profile_options *, rp_profile **)": "replay_profile",
    "rp_status(const rp_profile *, rp_profile_format, char **)": "profile_to_text",
    f"rp_status(const rp_profile *, rp_profile_format, {TEXT})": "profile_save",
    "void(rp_profile *)": "profile_release",
    # capture.h, stream.h, backward.h
    f"{CAPTURE}(void)": "capture_begin",
    f"rp_status({CAPTURE}, rp_graph **)": "capture_end",
    f"{CAPTURE}(rp_device *)": "scope_begin",
    f"rp_status({CAPTURE})": "scope_end",
    f"rp_dim({CAPTURE}, {TEXT})": "capture_dim",
    f"rp_range({CAPTURE}, {TEXT}, rp_dim)": "capture_range",
    f"{T}({CAPTURE}, {TEXT}, rp_dtype, rp_shape)": "capture_input capture_state",
    f"{T}({CAPTURE}, {TEXT}, rp_dtype, rp_shape, double)": "capture_state_filled",
    f"{T}({CAPTURE}, {TEXT}, rp_dtype)": "capture_scalar",
    f"void({CAPTURE}, {T}, {T})": "capture_update",
    f"void({CAPTURE}, {TEXT}, {T})": "capture_output",
    f"void({CAPTURE}, {TEXT})": "capture_enter",
    f"void({CAPTURE})": "capture_leave",
    f"rp_dim({CAPTURE}, rp_dim, rp_dim)": "dim_add dim_sub dim_mul dim_div dim_min dim_max",
    f"{T}({T}, {LIST}, {OUT})": "grads",
    f"{T}({T}, {T}, {LIST}, {OUT})": "backpropagate",
    f"{T}({T}, {TEXT}, {TEXT}, int)": "located",
    # ops/create.h, random.h
    f"{T}({CAPTURE}, rp_dtype, double)": "constant",
    f"{T}({CAPTURE}, rp_dtype, int64_t)": "constant_integer",
    f"{T}({CAPTURE}, rp_dtype, rp_dim)": "dim_value",
    f"{T}({CAPTURE}, rp_dtype, rp_dim, rp_dim, int64_t)": "arange",
    f"{T}({CAPTURE}, rp_dtype, rp_shape)": "rand randn",
    f"{T}({CAPTURE}, rp_dtype, rp_shape, int64_t, int64_t)": "randint",
    # ops/elementwise.h, and the activations of nn.h
    f"{T}({T})": (
        "keep detach neg abs sign square floor ceil trunc round reciprocal sqrt rsqrt exp expm1 "
        "log log1p erf sigmoid sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh isnan "
        "isinf isfinite logical_not bitwise_not relu gelu gelu_tanh silu bernoulli"
    ),
    f"{T}({T}, {T})": (
        "assign add sub mul div pow maximum minimum floor_divide remainder trunc_divide fmod atan2 "
        "eq ne lt le gt ge logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor "
        "bitwise_left_shift bitwise_right_shift matmul gather_nd embedding mse_loss "
        "gelu_backward gelu_tanh_backward silu_backward"
    ),
    f"{T}({T}, {T}, {T})": "clamp where linear cross_entropy_backward",
    f"{T}({T}, double)": (
        "add_scalar sub_scalar mul_scalar div_scalar pow_scalar leaky_relu dropout"
    ),
    f"{T}({T}, rp_dtype)": "cast",
    # ops/shape.h
    f"{T}({T}, rp_shape)": (
        "reshape expand repeat adaptive_max_pool adaptive_avg_pool resize_nearest"
    ),
    f"{T}({T}, int)": "squeeze unsqueeze cumsum cumprod cummax cummin softmax log_softmax",
    f"{T}({T}, int, int)": "flatten transpose",
    f"{T}({T}, rp_axes)": "permute flip",
    f"{T}({T}, int, rp_dim, int64_t)": "unfold",
    f"{T}({T}, int, rp_range, int64_t)": "slice",
    f"{T}({T}, int, rp_range, int64_t, {T})": "slice_assign",
    f"{T}({T}, int, rp_dim)": "select",
    f"{T}({T}, int, rp_dim, rp_dim, double)": "pad",
    f"{T}({LIST}, int)": "concat stack",
    f"{T}({T}, rp_dim)": "tril triu",
    # ops/index.h, ops/reduce.h
    f"{T}({T}, int, {T})": "gather index_select",
    f"{T}({T}, int, {T}, {T}, rp_combine)": "scatter_reduce index_reduce",
    f"{T}({T}, {T}, {T}, rp_combine)": "scatter_nd",
    f"{T}({T}, rp_dim, rp_dtype)": "one_hot",
    f"{T}({T}, int, bool)": "argsort",
    f"{T}({T}, rp_axes, bool)": "sum prod mean logsumexp amax amin argmax argmin any all",
    f"{T}({T}, rp_axes, double, bool)": "var std",
    # nn.h
    f"{T}({T}, {T}, {T}, double)": "layer_norm",
    f"{T}({T}, {T}, double)": "rms_norm",
    f"{T}({T}, int64_t, {T}, {T}, double)": "group_norm",
    f"{T}({T}, {T}, {T}, {T}, {T}, bool, double, double)": "batch_norm",
    f"{T}({T}, {T}, {T}, {T}, bool)": "attention",
    f"{T}({T}, {T}, {T}, {T}, bool, double)": "attention_scaled",
    f"{T}({T}, {T}, {T}, const rp_conv_options *)": "conv conv_transpose",
    f"{T}({T}, rp_shape, const rp_pool_options *)": "max_pool avg_pool",
    f"{T}({T}, rp_shape, bool)": "resize_linear",
    f"{T}({T}, {T}, int64_t, double, rp_loss_reduction)": "cross_entropy_with",
    f"{T}({T}, {T}, rp_loss_reduction)": "binary_cross_entropy binary_cross_entropy_with_logits",
    # backward.h
    f"{T}({T}, {T}, int)": "softmax_backward log_softmax_backward",
    f"{T}({T}, {T}, {T}, rp_axes)": "layer_norm_backward",
    # collective.h, communicator.h
    f"{T}({CAPTURE}, {TEXT})": "capture_communicator",
    f"{T}({T}, {T}, rp_reduction)": "all_reduce",
    "rp_status(const char *const *, size_t, const rp_device_options *, "
    "const rp_communicator_options *, rp_communicator **)": "group_open",
    "rp_status(rp_replay *const *, size_t)": "group_replay",
    f"rp_status({REPLAY}, {TEXT}, rp_communicator *)": "replay_bind_communicator",
    "rp_device *(const rp_communicator *)": "communicator_device",
    "void(rp_communicator *)": "communicator_release",
    # optim.h
    f"{T}(rp_tensor *const *, {LIST}, {T}, const rp_sgd_options *)": "sgd_apply",
    f"{T}(rp_tensor *const *, {LIST}, {T}, const rp_adam_options *)": "adam_apply adamw_apply",
    f"{T}({OUT}, size_t, double)": "clip_grad_norm",
}

_PROTOTYPE_OF = {name: type_ for type_, names in PROTOTYPES.items() for name in names.split()}


@functools.cache
def signature(name: str) -> tuple[str, tuple[str, ...]]:
    """The C types of a function's result and parameters."""
    result, parameters = _PROTOTYPE_OF[name].removesuffix(")").split("(")
    return result, () if parameters == "void" else tuple(parameters.split(", "))


def ctype_of(name: str) -> Any:
    return PLAIN_TYPES.get(name, STRUCTS.get(name, c_void_p if name.endswith("*") else c_int))


class Library:
    """`c.replay_run` is rp_replay_run."""

    def __init__(self) -> None:
        self._library = _library.load()

    def __getattr__(self, name: str) -> Any:
        if name not in _PROTOTYPE_OF:
            raise AttributeError(name)
        result, parameters = signature(name)
        function = self._library[f"rp_{name}"]
        function.restype = ctype_of(result)
        function.argtypes = [ctype_of(parameter) for parameter in parameters]
        setattr(self, name, function)
        return function


c = Library()
