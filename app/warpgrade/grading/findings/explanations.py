"""Plain words for the errors that Python, torch and Triton give most often."""

import re

_INTEL = (
    'That is for Intel\'s GPUs. Write torch.cuda for torch.xpu and "cuda" for "xpu", and drop the import of '
    "intel_extension_for_pytorch."
)
_BY_MESSAGE = {
    "kernel-compile-error": {
        r"range must be a power of 2|must be a power of 2.*Shape|Shape.*power of 2": (
            "tl.arange needs a power of two. Pass triton.next_power_of_2(n) as the block, and mask the lanes past n."
        ),
        r"arange's arguments must be of type tl.constexpr": (
            "The size of a block must be known when the kernel compiles. Declare it as `BLOCK: tl.constexpr`, "
            "and pass that to tl.arange."
        ),
        r"Cannot access global variable": (
            "A kernel cannot read a plain global. Pass it as an argument, or wrap it: NAME = tl.constexpr(value). "
            "A function that it calls needs @triton.jit."
        ),
        r"must be Tensor, not tensor|Unsupported function referenced|must be real number": (
            "Inside a kernel, torch, NumPy and math do not work. Use the function of that name in `tl`."
        ),
        r"is not defined": "Check the spelling. A name set inside a loop or an `if` is gone after it, unless it was set before.",
        r"module 'triton.*has no attribute": "Triton has no such name. More maths is in triton.language.extra.libdevice.",
        r"[Ll]oop-carried|type stays consistent|[Mm]ismatched type|initial value": (
            "A variable must keep its type and shape through a loop or an `if`. Start it with tl.zeros or tl.full."
        ),
        r"[Cc]annot (make_shape_compatible|broadcast)|[Ii]ncompatible dimensions": (
            "Two blocks have shapes that do not broadcast. Add an axis with [:, None] or [None, :]."
        ),
        r"invalid axis|axis.*out of": "A block with one dimension has only axis=0, whatever the tensor's shape.",
        r"Mask argument cannot be block type|Value argument cannot be block type": (
            "The pointer is a single address and the mask or value is a block. Add the block's offsets to the pointer."
        ),
        r"`other` cannot be provided without `mask`": "Give the load a mask too.",
        r"Expected dtype": "This function takes float32 or float64. Convert first, with .to(tl.float32).",
        r"numel \(\d+\) exceeds": "The block is too large. Use a smaller one, and loop.",
        r"Boolean value of Tensor": "An `if` takes one value. To choose lane by lane, use tl.where, or a mask.",
        r"AST node type: (Break|Continue)": "A kernel has no break or continue. Put the condition in a `while` or an `if`.",
        r"unsupported tensor index": "A block cannot be indexed. Load that element through its pointer, or use tl.where.",
        r"Unsupported ptr type": "The address is a plain number. Pass the tensor itself, and add the offsets to it.",
        r"'tuple_type' object": (
            "An argument is a tuple, such as x.stride() or x.shape. Pass one number: x.stride(0). "
            "A stray comma at the end of an expression makes a tuple too."
        ),
        r"'_aggregate_type' object has no attribute 'element_ty'": (
            "In this Triton a block pointer does not tell its type. Ask the plain pointer: out_ptr.dtype.element_ty."
        ),
        r"this library function takes": "Convert first, as with .to(tl.float32) or .to(tl.int32).",
        r"is not string|Cannot evaluate f-string": (
            'To see a value in a kernel, give a label first and the value after it: print("x", x).'
        ),
        r"attribute '__r?pow__'|for \*\*": "A kernel has no **. Write x * x for a square, and tl.sqrt(x) for a root.",
        r"simultaneous multiple comparison": "Put brackets around each comparison: (i < M) & (j < N).",
        r"`_semantic` argument must be provided": (
            "This also comes of indexing a pointer or a block. To read an element, write tl.load(pointer + i)."
        ),
        r"num_warps": "Use 1, 2, 4, 8, 16 or 32 warps.",
    },
    "exception": {
        # First, since torch goes on to list every backend that it knows.
        r"same device|from the 'CPU' backend": (
            'One tensor is on the CPU. Create each with device="cuda", or move it with .cuda().'
        ),
        r"XPU|xpu|intel_extension": _INTEL,
        r"gpu_subslice_count|sub_group_sizes|max_work_group_size|gpu_eu_count": (
            'That property is Intel\'s. NVIDIA cards have "multiprocessor_count", "warpSize", "max_num_regs" '
            'and "max_shared_mem".'
        ),
        r"grf_mode|threads_per_warp": "That option is for Intel's GPUs. Leave it out; num_warps is the one to tune.",
        r"\bMPS\b|\bmps\b": 'That is for Apple\'s GPUs. Write torch.cuda for torch.mps, and "cuda" for "mps".',
        r"object of type 'int' has no len": "The grid must be a tuple: kernel[(rows,)](...), with the comma.",
        r"Cannot call @triton.jit'd outside": "A kernel is launched with a grid: kernel[(rows,)](...).",
        r"dynamic_func\(\)|was specified but unrecognised": "The launch's arguments do not match the kernel's parameters.",
        r"failed to specialize argument": "A kernel takes torch tensors on the GPU, and plain Python numbers.",
        r"No module named 'triton\.ops": "Triton no longer has triton.ops. Copy in what you need of it, or do without.",
        r"ModuleNotFoundError": "The grader has torch, Triton, NumPy and the standard library. Remove other imports.",
        r"EOFError": 'Nobody is there to answer input(). Remove it, or put it under `if __name__ == "__main__":`.',
        r"PermissionError": "A submission cannot use sockets, process pools or outside files, nor kill a process.",
        r"strides must be 16-byte aligned|Last dimension must be contiguous": (
            "A descriptor needs a tensor whose last stride is 1, and whose others are multiples of 16 bytes. "
            "Describe one that is stored transposed as its .T."
        ),
        r"AssertionError in .*\(\) at": "One of the file's own assertions failed. It must handle every shape in the statement.",
    },
    "syntax-error": {
        r"inconsistent use of tabs": "Indent with spaces only, or with tabs only.",
        r"indent": "Check that the lines of each block start in the same column.",
        r"was never closed|unmatched|forgot a comma": "Count the brackets and commas, here and on the lines before.",
    },
}


def explain(code: str, message: str) -> str | None:
    return next(
        (hint for pattern, hint in _BY_MESSAGE.get(code, {}).items() if re.search(pattern, message)), None
    )
