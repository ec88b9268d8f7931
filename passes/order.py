"""Every pass, in the order in which they run, and why each stands where it does.

A line names a file below this folder. The file `kernel/resolve_views.py` defines the pass called
`miopen-resolve-views`. Adding a line here puts the pass in the pipeline, in the tools and in the manual.

This file imports nothing, because every xDSL tool reads it as it starts.
"""

PASS_FILES = (
    # No other pass knows the ops of linalg or TOSA.
    "graph/import.py",
    # A program on memrefs must hand its values on as tensors before anything can fuse.
    "graph/forward_stores.py",
    # The next passes look through one view, not through a run of them.
    "graph/fold_views.py",
    # Before fusing, so that work on weights is not mixed into formulas that run for every pixel.
    "graph/fold_constants.py",
    # It makes maps that the next pass can fuse.
    "graph/narrow_before_concat.py",
    "graph/fuse_elementwise.py",
    # After fusing, a batch norm is one formula, however many ops spelled it.
    "graph/fold_batch_norm.py",
    # The passes above would remove the copy that this one makes.
    "graph/pad_channels.py",
    # Only now is it known which tensors will be stored.
    "graph/choose_layouts.py",
    "graph/bufferize.py",
    # This comes before the lowering, because the parameters also choose the algorithm that it lowers to.
    "conv/affix_params.py",
    # After this, nothing knows about convolution.
    "conv/conv_to_gemm.py",
    # Padding is one more transform, so it must come before anything reads the chains.
    "gemm/gemm_to_gridwise.py",
    # The chains are complete here, and no window hides them yet.
    "gemm/affine_transform.py",
    # Divides the work among work-groups. From here on, each op stands inside a launch.
    "gemm/gridwise_gemm_to_blockwise.py",
    # As soon as there are launches, so that the costly passes below see each kernel only once.
    "kernel/share_kernels.py",
    # These three divide the work further: among a work-group's waves, among items, and among loops and lanes.
    "kernel/blockwise_gemm_to_wavewise.py",
    "kernel/blockwise_gemm_to_threadwise.py",
    "kernel/threadwise_gemm_lowering.py",
    # Only now is the range of every index known, and with it which bounds checks can go.
    "kernel/resolve_views.py",
    # The IR is flat now. What follows changes no op, and only writes down choices for the emitter.
    "kernel/mark_alignment.py",
    "kernel/add_cpu_hints.py",
    "kernel/plan_launches.py",
    # These make the source readable. They call buffers by the names that the plan has just given them.
    "kernel/name_values.py",
    "kernel/comment_phases.py",
)

# Upstream's names of 2021, each with the passes that it stands for.
NAMES_OF_2021 = {
    "miopen-lowering": ("miopen-conv-to-gemm", "miopen-gemm-to-gridwise"),
    "miopen-lowering-step2": ("miopen-gridwise-gemm-to-blockwise",),
    "miopen-lowering-step3": ("miopen-blockwise-gemm-to-threadwise",),
    "miopen-lowering-step4": ("miopen-threadwise-gemm-lowering",),
    "miopen-lowering-step5": ("miopen-resolve-views",),
}

# Names for all the passes that remain: down to the flat level, and on until the IR is ready to be emitted.
KERNEL_PIPELINE = "miopen-kernel-pipeline"
EMIT_PIPELINE = "miopen-emit-pipeline"


def pass_name(file: str) -> str:
    """The name of the pass that `file` defines."""
    stem = file.rpartition("/")[2].removesuffix(".py")
    return "miopen-" + stem.replace("_", "-")
