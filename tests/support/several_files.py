"""A solution of vector-add, with its kernel in a file apart."""

from support.submissions import RIGHT_ADD


def in_two_files(source=RIGHT_ADD):
    kernel, _, rest = source.partition("def solve")
    return {
        "kernels.py": kernel,
        "main.py": f"import triton\nfrom kernels import add_kernel\n\n\ndef solve{rest}",
    }
