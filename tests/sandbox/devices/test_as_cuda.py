"""What torch does within `Device.as_cuda`. A GPU runs the same lines, and so shows that they are CUDA's ways."""

import contextlib
import inspect
import textwrap

import pytest
import torch

from support.kernels import gpu
from warpgrade_sandbox.capture.errors import describe_exception
from warpgrade_sandbox.devices.opening import SIMULATOR
from warpgrade_sandbox.modules import SUBMISSION_FILE, compile_source, execute_module
from warpgrade_sandbox.protocol.cards import CARDS
from warpgrade_sandbox.tracing.interception import Interception

pytestmark = pytest.mark.internals

HEADER = 'import pytest, torch; x = torch.ones(2, 4, device="cuda"); host = torch.ones(2, 4)\n'


@contextlib.contextmanager
def as_cuda(device="sim"):
    """Yields the ATen operations that have run."""
    seen = []

    def perform(operator, args, kwargs):
        seen.append(operator.overloadpacket.__name__)
        return operator(*args, **kwargs)

    chosen = SIMULATOR if device == "sim" else gpu()
    with chosen.as_cuda(chosen.card(CARDS["h100"]), lambda code, message: None), Interception(perform):
        yield seen


def run(lines):
    """The first of these is line 2."""
    return execute_module(compile_source(HEADER + textwrap.dedent(lines).strip(), SUBMISSION_FILE))


PROGRAMS = {
    "an operator for cuda": """
        @torch.library.custom_op("for_cuda::double", mutates_args=(), device_types="cuda")
        def double(x: torch.Tensor) -> torch.Tensor:
            assert x.is_cuda and x.device == torch.device("cuda", 0)
            return torch.empty(x.shape, device="cuda").copy_(2 * x)
        assert double(x).is_cuda and torch.ops.for_cuda.double(x).sum() == 16
        with pytest.raises(NotImplementedError, match="'CPU' backend"):
            double(host)
    """,
    "a kernel for each device": """
        @torch.library.custom_op("each::which", mutates_args=())
        def which(x: torch.Tensor) -> torch.Tensor:
            return torch.zeros(1, device=x.device)
        assert which(x).is_cuda and not which(host).is_cuda
        which.register_kernel("cuda")(lambda x: x.new_full([1], 1))
        assert (which(x).item(), which(host).item()) == (1, 0)
        torch.library.register_kernel("each::which", "cpu", lambda x: x.new_full([1], 2))
        assert (which(x).item(), which(host).item()) == (1, 2)
    """,
    "a library": """
        library = torch.library.Library("by_hand", "DEF")
        library.define("fill.out(Tensor(a!) out) -> ()")
        def fill(out):
            out.copy_(torch.full((4,), 3.0, device="cuda"))
        library.impl("fill.out", fill, "CUDA")
        torch.ops.by_hand.fill.out(x)
        assert x.sum() == 24
        torch.library.define("by_hand::where", "(Tensor[] xs) -> str", lib=library)
        torch.library.impl("by_hand::where", "CUDA", lambda xs: xs[0].device.type, lib=library)
        assert torch.ops.by_hand.where([x]) == "cuda"
        library._destroy()
    """,
    "an operator that takes no tensor": """
        @torch.library.custom_op("factory::sevens", mutates_args=(), device_types="cuda")
        def sevens(n: int, device: torch.device) -> torch.Tensor:
            return torch.full((n,), 7.0, device=device)
        assert sevens(3, x.device).is_cuda and sevens(3, device=x.device).sum() == 21
    """,
    "an operator's gradient": """
        @torch.library.custom_op("graded::triple", mutates_args=(), device_types="cuda")
        def triple(x: torch.Tensor) -> torch.Tensor:
            return 3 * x
        def backward(context, gradient):
            assert gradient.is_cuda
            return triple(gradient) + torch.zeros(4, device="cuda")
        triple.register_autograd(backward)
        triple(x.requires_grad_()).sum().backward()
        assert x.grad.is_cuda and x.grad.sum() == 24
    """,
    "a backward pass": """
        class Square(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                context.save_for_backward(x)
                return x * x
            @staticmethod
            def backward(context, gradient):
                (x,) = context.saved_tensors
                assert x.is_cuda and gradient.device == x.device and gradient.to("cuda") is gradient
                with torch.cuda.device(x.device.index):
                    return torch.full((2, 4), 2.0, device="cuda") * x * gradient
        Square.apply(x.requires_grad_()).sum().backward()
        (again,) = torch.autograd.grad(Square.apply(x), x, torch.ones_like(x))
        assert torch.equal(x.grad, again) and again.is_cuda and again.sum() == 16
    """,
    "autocast": """
        with torch.autocast("cuda"):
            assert ((x @ x.T).dtype, (host @ host.T).dtype) == (torch.float16, torch.float32)
            assert (x @ x.T).softmax(1).dtype == torch.float32
            with torch.autocast("cuda", enabled=False):
                assert (x @ x.T).dtype == torch.float32
        with pytest.warns(FutureWarning), torch.cuda.amp.autocast(dtype=torch.bfloat16):
            assert torch.nn.functional.linear(x, x).dtype == torch.bfloat16
        assert (x @ x.T).dtype == torch.float32
    """,
    "autocast of a function and of an operator": """
        class Same(torch.autograd.Function):
            @staticmethod
            @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float16)
            def forward(context, x):
                return x.clone()
        @torch.library.custom_op("cast::same", mutates_args=(), device_types="cuda")
        def same(x: torch.Tensor) -> torch.Tensor:
            return x.clone()
        same.register_autocast("cuda", torch.bfloat16)
        with torch.autocast("cuda"):
            assert (Same.apply(x).dtype, same(x).dtype) == (torch.float16, torch.bfloat16)
        assert Same.apply(x).dtype == same(x).dtype == torch.float32
    """,
    "a step of training": """
        model, scaler = torch.nn.Linear(4, 4).to(device="cuda"), torch.amp.GradScaler("cuda", init_scale=4.0)
        optimiser, before = torch.optim.AdamW(model.parameters()), model.bias.clone()
        with torch.autocast("cuda"):
            loss = model(x).sum()
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        assert model.bias.is_cuda and not torch.equal(model.bias, before)
        assert torch.nn.Linear(1, 1).to(x).bias.is_cuda and not model.cpu().bias.is_cuda
    """,
    "a checkpoint draws the same again": """
        from torch.utils.checkpoint import checkpoint
        y = checkpoint(lambda x: x * torch.rand_like(x), x.requires_grad_(), use_reentrant=False)
        y.sum().backward()
        assert torch.equal(x.grad, y)
    """,
    "generators": """
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
        torch.cuda.manual_seed(5)
        assert generator.get_state().view(torch.int64).tolist() == [5, 0] and torch.cuda.initial_seed() == 5
        first, state = torch.rand(9, device="cuda", generator=generator), torch.cuda.get_rng_state()
        second = torch.rand(9, device="cuda")
        assert generator.get_offset() > state.view(torch.int64)[1] > 0
        torch.cuda.set_rng_state(state)
        assert torch.equal(torch.rand(9, device="cuda"), second) and not torch.equal(first, second)
        own = torch.Generator(device="cuda").manual_seed(5)
        assert torch.equal(torch.rand(9, device="cuda", generator=own), first) and own.device.type == "cuda"
        own.set_offset(400)
        assert own.get_state().view(torch.int64).tolist() == [5, 400]
        assert isinstance(own, torch.Generator) and isinstance(torch.Generator(), torch.Generator)
    """,
    "streams and events": """
        stream, start = torch.cuda.Stream(), torch.cuda.Event(enable_timing=True)
        stream.wait_stream(torch.cuda.current_stream())
        start.record()
        with torch.cuda.stream(stream), torch.cuda.nvtx.range("work"):
            x.record_stream(stream)
        end = stream.record_event(torch.cuda.Event(enable_timing=True))
        end.synchronize()
        assert start.elapsed_time(end) >= 0 and stream.device == x.device
        torch.Event(enable_timing=True).record()
    """,
    "what Inductor's files call": """
        from torch._C import _cuda_getCurrentRawStream
        guards = torch._C._dynamo.guards
        with torch.cuda._DeviceGuard(0), torch.cuda.device_of(x):
            made = guards._empty_strided_cuda((2, 3), (1, 2), torch.float16)
        guards.assert_size_stride(made, (2, 3), (1, 2))
        assert guards._reinterpret_tensor(made, (3,), (2,), 0).is_cuda and _cuda_getCurrentRawStream(0) == 0
        assert not guards._empty_strided_cpu((1,), (1,), torch.int32).is_cuda
    """,
    "ways to name the device": """
        with torch.device("cuda"):
            assert torch.ones(1).is_cuda and not torch.ones(1, device="cpu").is_cuda
        assert not torch.ones(1).is_cuda and torch.device(0) == x.device
        assert host.to(torch.accelerator.current_accelerator()).is_cuda
        assert host.pin_memory().to(0, non_blocking=True).is_cuda
        assert torch.arange(8, device="cuda", out=(out := x.new_empty(8))) is out
    """,
    "a move to the device copies": """
        array, legacy = host.numpy(), torch.Tensor([1.0])
        torch.as_tensor(array, device="cuda").zero_(), legacy.cuda().zero_(), host.cuda().zero_()
        assert array.sum() == 8 and legacy.item() == 1
    """,
    "legacy types": """
        assert (x.type(), host.type()) == ("torch.cuda.FloatTensor", "torch.FloatTensor")
        assert isinstance(host.type("torch.cuda.HalfTensor"), torch.cuda.HalfTensor)
        assert not x.type(torch.LongTensor).is_cuda and x.type(torch.int8).is_cuda
        assert not isinstance(host, torch.cuda.FloatTensor)
    """,
    "attention by a chosen backend": """
        from torch.nn.attention import SDPBackend, sdpa_kernel
        q = torch.ones(1, 1, 8, 8, device="cuda")
        with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
            assert torch.allclose(torch.nn.functional.scaled_dot_product_attention(q, q, q), q)
    """,
    "tensors with no storage": """
        assert torch.vmap(torch.sum)(x).tolist() == [4, 4] and x.to_sparse().to_dense().sum() == 8
        assert torch.func.grad(torch.sum)(x).sum() == 8
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_for_cuda_runs(device, name):
    with as_cuda(device):
        run(PROGRAMS[name])


@pytest.mark.parametrize(
    ("line", "operations"),
    [
        ("x.cuda(), x.to('cuda'), x.device, x.type(), torch.cuda.get_rng_state()", []),
        ("host.cuda()", ["_to_copy"]),
        ("x.cpu()", ["_to_copy"]),
        ("x.to('cpu', torch.half)", ["_to_copy"]),
    ],
)
def test_the_stand_in_runs_only_the_operations_that_cuda_would(device, line, operations):
    with as_cuda(device) as seen:
        run(line)
    assert seen == ["ones", "ones", *operations]


def test_torch_is_as_it_was_afterwards():
    owners = [torch, torch._C, torch.cuda, torch.cuda.memory, torch.accelerator, torch.library.Library]
    owners += [torch.autograd, torch.version, torch.cuda.CUDAGraph, torch._C._dynamo.guards]
    before = [dict(vars(owner)) for owner in owners]
    with pytest.raises(ZeroDivisionError), as_cuda():
        run("torch.set_default_device('cuda'); torch.cuda.is_available = 1 / 0")
    assert [dict(vars(owner)) for owner in owners] == before
    assert torch.ones(1).device == torch.device("cpu")


def test_what_a_file_defined_in_one_stay_works_in_the_next():
    with as_cuda():
        module = run("""
            @torch.library.custom_op("kept::zeros", mutates_args=(), device_types="cuda")
            def zeros(x: torch.Tensor) -> torch.Tensor:
                return torch.zeros(3, device="cuda")
        """)
    unmarked = torch.ones(1)
    with as_cuda():
        assert module.zeros(unmarked).is_cuda


def remark_on(lines):
    try:
        with as_cuda():
            run(lines)
    except Exception as error:
        return describe_exception(error, "here")
    return None


@pytest.fixture
def no_gpu():
    if torch.cuda.is_available():
        pytest.skip("torch would reach the real GPU, which a sandbox on `sim` hides")


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ("torch.cuda.CUDAGraph().capture_begin()", "torch.cuda.CUDAGraph"),
        ("torch.cuda.current_blas_handle()", "torch.cuda.current_blas_handle()"),
        ("torch.cuda.Stream().id_in_the_driver", "torch.cuda.Stream().id_in_the_driver"),
        ("torch.cuda.cudart()", "torch.cuda.cudart()"),
        ("torch.UntypedStorage(4).cuda()", "torch.UntypedStorage(4).cuda()"),
        ("torch.cudnn_grid_sampler(x[None, None], x.view(1, 2, 2, 2))", "aten::cudnn_grid_sampler"),
    ],
)
def test_a_call_that_is_missing_is_named_as_the_graders_lack(no_gpu, call, named):
    found = remark_on(f"pass\nresult = {call}")
    assert (found.code, found.line) == ("unsupported-call", 3)
    assert found.message.startswith(f"The grader lacks `{named}")


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_every_plain_call_in_torch_cuda_works_or_is_said_to_be_lacking(no_gpu):
    def is_plain(function):
        parameters = inspect.signature(function).parameters.values()
        return all(parameter.default is not parameter.empty for parameter in parameters)

    names = [
        f"{module.__name__}.{name}"
        for module in (torch.cuda, torch.accelerator)
        for name in module.__all__
        if inspect.isfunction(function := getattr(module, name)) and is_plain(function)
    ]
    assert len(names) > 50
    found = {name: remark_on(f"{name}()") for name in names}
    assert {name: one.message for name, one in found.items() if one and one.code != "unsupported-call"} == {}


def test_a_files_own_words_about_cuda_are_its_own():
    assert remark_on("assert False, 'not compiled with CUDA'").code == "exception"
