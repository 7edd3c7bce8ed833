"""Remake tfcompkit/systems/jit/registry.json from XLA's kernel registry. It needs tensorflow-cpu==2.22.0, and g++.

The CPU wheel holds the registrations of the kernels, but no GPU backend for which to make them. So that backend is
registered here first, with the dtypes that TensorFlow's header gives for it. Kernels that only a CUDA build has are
therefore missing.

The table has the distinct sets of dtypes, and per device and op the number of the set that each attribute must be in.
For the GPU it has only the ops that differ, with null for one that has no kernel there.
"""

import ctypes
import json
import subprocess
import tempfile
from pathlib import Path

import tensorflow as tf
from make_op_table import dtype
from tensorflow.python.framework import kernels

TABLE = Path(__file__).resolve().parents[2] / "tfcompkit/systems/jit/registry.json"
BACKEND = """
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
namespace tensorflow {
bool CpuOpFilter(KernelDef*);  // it lets Const and Assert take strings, as the GPU's does
extern "C" void add_gpu() {
  XlaOpRegistry::RegisterBackend(DEVICE_GPU_XLA_JIT, kGpuAllTypes, CpuOpFilter);
  XlaOpRegistry::RegisterCompilationKernels();
}
}
"""


def add_gpu_backend():
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/backend.so"
        flags = [*tf.sysconfig.get_compile_flags(), *tf.sysconfig.get_link_flags(), "-l:libtensorflow_cc.so.2"]
        build = ["g++", "-w", "-DNDEBUG", "-shared", "-fPIC", "-xc++", "-", "-o", library, *flags]
        subprocess.run(build, input=BACKEND, text=True, check=True)
        ctypes.CDLL(library).add_gpu()


def main():
    add_gpu_backend()
    sets = {}
    tables = {"XLA_CPU_JIT": {}, "XLA_GPU_JIT": {}}
    for kernel in sorted(kernels.get_all_registered_kernels().kernel, key=lambda kernel: kernel.op):
        if kernel.device_type in tables and not kernel.label:
            constraints = tables[kernel.device_type][kernel.op] = {}
            for constraint in sorted(kernel.constraint, key=lambda constraint: constraint.name):
                allowed = " ".join(sorted(map(dtype, constraint.allowed_values.list.type)))
                constraints[constraint.name] = sets.setdefault(allowed, len(sets))
    cpu, gpu = tables.values()
    differences = {op: gpu.get(op) for op in sorted(cpu | gpu) if gpu.get(op) != cpu.get(op)}
    text = json.dumps({"dtypes": list(sets), "CPU": cpu, "GPU": differences}, separators=(",", ":"))
    TABLE.write_text(text.replace("},", "},\n").replace('","', '",\n"') + "\n")


if __name__ == "__main__":
    main()
