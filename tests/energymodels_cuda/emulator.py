"""A stand-in for the CUDA driver that runs compiled kernels on the CPU, one thread after another.

Each kernel is compiled to PTX and machine code for sm_90, as for a card. What runs here is the LLVM
IR that NVIDIA's compiler was given, on the very words that the plugin passes to the driver. That
checks types, arithmetic and arguments, and is fast enough for statistical tests. It cannot show a
race between threads, or a fault in NVIDIA's own libraries.
"""

import contextlib
import ctypes
import re
from types import SimpleNamespace
from unittest import mock

from llvmlite import binding as llvm
from numba.cuda import dispatcher
from numba.cuda.cudadrv import nvvm

from energymodels_cuda.device import Gpu
from energymodels_cuda.runtime import Runtime
from tests.energymodels_cuda.arrays import cupy

C = ctypes.CDLL(None)
# Threads run in reverse, so that a result which relies on their order differs from the simulator's.
LAUNCH = """
@place = internal global [3 x i32] zeroinitializer
{registers}
define void @launch(ptr %parameters, i32 %n_blocks, i32 %block) {{
start:
  {loads}
  store i32 %block, ptr getelementptr (i32, ptr @place, i32 2)
  %n = mul i32 %n_blocks, %block
  br label %loop
loop:
  %left = phi i32 [%n, %start], [%thread, %loop]
  %thread = sub i32 %left, 1
  %tid = urem i32 %thread, %block
  %ctaid = udiv i32 %thread, %block
  store i32 %tid, ptr @place
  store i32 %ctaid, ptr getelementptr (i32, ptr @place, i32 1)
  call void @"{entry}"({arguments})
  %more = icmp ne i32 %thread, 0
  br i1 %more, label %loop, label %end
end:
  ret void
}}
declare void @"{entry}"({kinds})
"""
REGISTER = """
define i32 @read_{name}_x() {{
  %value = load i32, ptr getelementptr (i32, ptr @place, i32 {index})
  ret i32 %value
}}
"""
# libdevice's functions are C's, but for these.
HELPERS = """
declare double @llvm.fabs.f64(double)
declare double @llvm.pow.f64(double, double)
define i32 @isnand(double %x) { %a = fcmp uno double %x, %x
  %b = zext i1 %a to i32
  ret i32 %b }
define i32 @isinfd(double %x) { %m = call double @llvm.fabs.f64(double %x)
  %a = fcmp oeq double %m, 0x7FF0000000000000
  %b = zext i1 %a to i32
  ret i32 %b }
define i32 @isfinited(double %x) { %m = call double @llvm.fabs.f64(double %x)
  %a = fcmp olt double %m, 0x7FF0000000000000
  %b = zext i1 %a to i32
  ret i32 %b }
define double @powi(double %x, i32 %n) { %y = sitofp i32 %n to double
  %z = call double @llvm.pow.f64(double %x, double %y)
  ret double %z }
"""


class Driver:
    def __init__(self):
        self._engines, self._modules, self._ptx = [], [], ""

    def record(self, compile_ir):
        def recorded(modules, **options):
            ptx = compile_ir(modules, **options)
            self._modules, self._ptx = modules, ptx.decode()
            return ptx

        return recorded

    def cuModuleLoadData(self, cubin):
        assert cubin.startswith(b"\x7fELF")
        return 0, cubin

    def cuModuleGetFunction(self, module, name):
        assert name in module
        assert ".target sm_90" in self._ptx
        parameters = re.search(r"\.entry [^(]*\((.*?)\)", self._ptx, re.DOTALL)[1]
        kinds = re.findall(r"\.param \.(\w+)", parameters)
        assert set(kinds) <= {"u64", "f64"}
        assert 8 * len(kinds) <= 4096, "older drivers take no more"
        return 0, self._for_the_cpu(name.decode())

    def cuLaunchKernel(self, function, nx, ny, nz, x, y, z, shared, stream, parameters, extra):
        assert nx > 0
        assert (ny, nz, y, z, shared, extra) == (1, 1, 1, 1, 0, 0)
        function(parameters, nx, x)
        return (0,)

    def _for_the_cpu(self, entry):
        parts = [llvm.parse_assembly(_portable(text)) for text in self._modules]
        kernel = next(f for part in parts for f in part.functions if f.name == entry)
        kinds = [str(argument.type) for argument in kernel.arguments]
        loads = (
            f"%at{i} = getelementptr ptr, ptr %parameters, i64 {i}\n"
            f"%word{i} = load ptr, ptr %at{i}\n%a{i} = load {kind}, ptr %word{i}"
            for i, kind in enumerate(kinds)
        )
        launcher = LAUNCH.format(
            registers="".join(
                REGISTER.format(name=name, index=index)
                for index, name in enumerate(["tid", "ctaid", "ntid"])
            ),
            loads="\n".join(loads),
            entry=entry,
            arguments=", ".join(f"{kind} %a{i}" for i, kind in enumerate(kinds)),
            kinds=", ".join(kinds),
        )
        module = llvm.parse_assembly(launcher + HELPERS)
        for part in parts:
            module.link_in(part)
        for function in module.functions:
            if function.is_declaration:  # A call to an unknown one would crash.
                assert function.name.startswith("llvm.") or hasattr(C, function.name), function.name
            elif function.name != "launch":
                function.linkage = "internal"
        machine = llvm.Target.from_default_triple().create_target_machine(
            llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=1, jit=True
        )
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1))
        builder.getModulePassManager().run(module, builder)
        self._engines.append(engine := llvm.create_mcjit_compiler(module, machine))
        engine.finalize_object()
        shape = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int32, ctypes.c_int32)
        return shape(engine.get_function_address("launch"))


def _portable(text):
    text = re.sub(r"(?m)^(target |!nvvm|@\"?llvm\.used).*$", "", text)
    text = re.sub(r"llvm\.nvvm\.read\.ptx\.sreg\.(\w+)\.x", r"read_\1_x", text)
    return text.replace("__nv_", "")


@contextlib.contextmanager
def emulated_gpu():
    driver, card = Driver(), SimpleNamespace(compute_capability=(9, 0))
    with (
        # numba-cuda asks the driver which card to compile device functions for.
        mock.patch.object(dispatcher, "get_current_device", return_value=card),
        mock.patch.object(nvvm, "compile_ir", driver.record(nvvm.compile_ir)),
    ):
        yield Gpu(Runtime(cupy, driver))
