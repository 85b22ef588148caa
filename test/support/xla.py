"""Compiles and runs StableHLO modules in XLA: a JSON list of jobs on stdin, a list of their outcomes on stdout."""

import json
import os
import sys

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2 --xla_backend_optimization_level=0"
os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import numpy as np
from jax.extend.backend import get_backend, get_compile_options
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.config.update("jax_enable_x64", True)


def run(job):
    devices = jax.devices()[: job["devices"]]
    options = get_compile_options(num_replicas=1, num_partitions=len(devices))
    options.executable_build_options.use_shardy_partitioner = False
    program = get_backend().compile_and_load(job["text"], devices, options)
    mesh = Mesh(devices, ["d"])

    def place(x):
        array = np.frombuffer(bytes.fromhex(x["hex"]), jax.numpy.dtype(x["dtype"])).reshape(x["shape"])
        spec = PartitionSpec(*[None] * x["axis"], "d") if "axis" in x else PartitionSpec()
        return jax.device_put(array, NamedSharding(mesh, spec))

    results = program.execute_sharded([place(x) for x in job["inputs"]]).disassemble_into_single_device_arrays()
    arrays = [np.asarray(copies[-1]) for copies in results]
    return {
        "outputs": [{"dtype": x.dtype.name, "shape": x.shape, "hex": x.tobytes().hex()} for x in arrays],
        "communicates": len(devices) > 1 and "all-reduce" in program.hlo_modules()[0].to_string(),
    }


def attempt(job):
    try:
        return run(job)
    except Exception as error:
        return {"error": str(error)[:2000]}


json.dump([attempt(job) for job in json.load(sys.stdin)], sys.stdout)
