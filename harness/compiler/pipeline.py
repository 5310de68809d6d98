"""The graph passes, from an imported network to fused kernels."""

from collections.abc import Collection
from typing import Any

import tvm
from tvm.relax import transform

from harness.compiler import GRAPH_PIPELINE, graph
from harness.compiler.passes import (
    arithmetic,
    attention,
    channels,
    images,
    products,
    reshapes,
    rewrites,
    scales,
    sums,
    weights,
)
from harness.errors import summary

Step = tuple[str | None, Any]
"""A pass, with its name if a network can do without it."""


class PassFailure(Exception):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name, self.reason = name, reason


def _steps(version: int, omitted: Collection[str]) -> list[Step]:
    """Earlier versions stay as they are, since a stored run's programs fit only the kernels that they made."""
    is_first, tidy = version == 1, (None, transform.CanonicalizeBindings())
    first_layout = transform.ConvertLayout({"relax.nn.conv2d": ["NHWC", "HWIO"]})
    # Scans are lowered for each device, by `graph.lowered_for`.
    skipped = [] if is_first else ["relax.cumsum", "relax.cumprod"]
    return [
        # Batch norm must go before legalising, or it stays in kernels of its own.
        *[(None, transform.FoldBatchnormToConv2D())] * is_first,
        *[("double norms", rewrites.spell_out_double_norms)] * (not is_first),
        ("constant folding", transform.FoldConstant()),
        *[(None, sums.in_stages)] * (version > 3),
        *[("scale folding", scales.fold_scales), ("half products", products.narrow_products)] * (not is_first),
        (None, transform.DecomposeOpsForInference()),
        ("clips", rewrites.spell_out_clips),
        tidy,
        ("channels last", first_layout if is_first else channels.channels_last),
        tidy,
        ("reshapes", reshapes.simplify),
        ("transposes", rewrites.merge_transposes),
        *[
            ("first convolution", images.read_in_place),
            ("attention", attention.by_heads),
            ("reshapes", reshapes.simplify),
            ("transposes", rewrites.merge_transposes),
            ("squares", rewrites.spell_out_squares),
        ]
        * (version > 2),
        ("common subexpressions", transform.EliminateCommonSubexpr()),
        tidy,
        (None, transform.DeadCodeElimination()),
        *[("fast arithmetic", arithmetic.legalize_operators(skipped, version))] * ("fast arithmetic" not in omitted),
        *[(None, transform.LegalizeOps(skip_ops=skipped))] * ("fast arithmetic" in omitted),
        (None, transform.AnnotateTIROpPattern()),
        ("constant folding", transform.FoldConstant()),
        ("reshapes", reshapes.bar_from_fusion),
        *[("slices", reshapes.bar_slices_from_products)] * (not is_first),
        ("fusion", transform.FuseOps()),
        ("fusion", transform.FuseTIR()),
        # A reshape compiles to a view, so it must not be tuned or counted as a kernel.
        ("reshapes", transform.RewriteDataflowReshape()),
        ("weight layouts", transform.AttachAttrLayoutFreeBuffers() if is_first else weights.free_layouts),
        (None, transform.DeadCodeElimination()),
        *[("own kernels", graph.allow_own_kernels)] * (version > 2),
    ]


def optional_passes() -> list[str]:
    return list(dict.fromkeys(name for name, _ in _steps(GRAPH_PIPELINE, ()) if name))


def fuse(
    module: tvm.IRModule, depth: int | None = None, omitted: Collection[str] = (), version: int = GRAPH_PIPELINE
) -> tvm.IRModule:
    limit = {"relax.FuseOps.max_depth": depth} if depth else {}
    with tvm.target.Target("llvm"), tvm.transform.PassContext(config=limit):
        for name, step in _steps(version, omitted):
            try:
                module = module if name in omitted else tvm.transform.Sequential([step])(module)
            except Exception as error:
                if name is None:
                    raise
                raise PassFailure(name, summary(error)) from error
    return module
