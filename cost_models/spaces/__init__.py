"""What may be searched. Importing a space does not import TVM."""

from cost_models.registry import Registry
from cost_models.spaces.space import Space

SPACES: Registry[Space] = Registry(
    "space",
    Space,
    "tunebench.spaces",
    {
        "default": ("cost_models.spaces.default:DefaultSpace", "TVM's choices, less the longest unrolling on a CPU"),
        "tvm": ("cost_models.spaces.space:Space", "All of TVM's choices"),
    },
)
register_space = SPACES.register
