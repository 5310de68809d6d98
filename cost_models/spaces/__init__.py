"""What may be searched. Importing a space does not import TVM."""

from cost_models.registry import Registry
from cost_models.spaces.space import Space

SPACES: Registry[Space] = Registry(
    "space", Space, "tunebench.spaces", {"tvm": ("cost_models.spaces.space:Space", "All of TVM's choices")}
)
register_space = SPACES.register
