"""Random programs with TPU clusters that are not yet formed. Usage: make_replicated.py SEED OUTDIR COUNT"""

import random
import sys
from pathlib import Path
from typing import NamedTuple

T = "tensor<4xf32>"
HALF = "tensor<2xf32>"
HANDLE = f"tensor<!tf_type.resource<{T}>>"
FLAG = "tensor<i1>"
ARGUMENTS = {"%x": T, "%y": T, "%h": HALF, "%u": HANDLE, "%v": HANDLE, "%w": HANDLE, "%flag": FLAG}
DEVICES = ["", "/device:CPU:0", "/device:TPU:0", "/device:TPU_REPLICATED_CORE:0", "/job:w/device:TPU_REPLICATED_CORE:1"]
SPLIT = '_XlaSharding = "", partition_dims = [2]'
CALLEE = f"""func.func private @bump(%r: {HANDLE}, %a: {T}) -> {T} {{
  "tf.AssignAddVariableOp"(%r, %a) : ({HANDLE}, {T}) -> ()
  return %a : {T}
}}"""


class Line(NamedTuple):
    results: list[str]
    op: str


class Cluster:
    def __init__(self, rng, name):
        self.name = name
        self.replicas = rng.choice([1, 1, 2, 2, 3, 4])
        self.cores = rng.choice([1, 2])
        self.values = []
        self.handles = []
        modern = f'_replication_info = "{name}", _xla_compile_device_type = "TPU"'
        self.mark = rng.choice([f'_tpu_replicate = "{name}"', modern])


class Maker:
    def __init__(self, rng):
        self.rng = rng
        self.lines = []
        self.count = 0
        self.host = ["%x", "%y"]  # values that no cluster had a part in
        self.late = []  # the others outside the clusters
        self.effects = rng.choice([0, 0.1, 0.3])
        self.faults = rng.choice([0, 0, 0, 0.06])

    def slips(self):
        return self.rng.random() < self.faults

    def fresh(self):
        self.count += 1
        return f"%t{self.count}"

    def op(self, name, operands, results, *attributes, types=None, regions=""):
        types = types or [T] * len(operands)
        attributes = ", ".join(filter(None, attributes))
        signature = f"({', '.join(types)}) -> ({', '.join(results)})"
        made = [self.fresh() for _ in results]
        self.lines.append(Line(made, f'"tf.{name}"({", ".join(operands)}) {regions} {{{attributes}}} : {signature}'))
        return made

    def metadata(self, cluster):
        attributes = [cluster.mark, f"num_replicas = {0 if self.slips() else cluster.replicas} : i64"]
        if cluster.cores > 1:
            attributes.append(f"num_cores_per_replica = {cluster.cores} : i64")
        extras = ['topology = "t"', 'name = "m"', 'device = "/device:CPU:0"', "device_assignment = [0, 1]"]
        attributes += self.rng.sample(extras, self.rng.randrange(3))
        for _ in range(self.rng.choice([0, 2]) if self.slips() else 1):
            self.op("TPUReplicateMetadata", [], [], "" if self.slips() else attributes[0], *attributes[1:])

    def replicated_input(self, cluster, choices, kind):
        is_packed = self.rng.random() < 0.3
        operands = self.rng.choices(choices, k=(1 if is_packed else cluster.replicas) + self.slips())
        packed = "is_packed = true" if is_packed else ""
        mirrored = "is_mirrored_variable = true" if kind == HANDLE and self.rng.random() < 0.5 else ""
        return self.op("TPUReplicatedInput", operands, [kind], packed, mirrored, types=[kind] * len(operands))[0]

    def feed(self, cluster):
        roll = self.rng.random()
        if roll < 0.25:
            cluster.handles.append(self.replicated_input(cluster, ["%u", "%v", "%w"], HANDLE))
            return
        if roll < 0.6 and (cluster.cores > 1 or self.slips()):
            is_packed = self.rng.random() < 0.15
            halves = [self.replicated_input(cluster, ["%h"], HALF) for _ in range(1 if is_packed else 2)]
            packed = "is_packed = true" if is_packed else ""
            (value,) = self.op("TPUPartitionedInputV2", halves, [T], SPLIT, packed, types=[HALF] * len(halves))
        else:
            value = self.replicated_input(cluster, self.host + (self.late if self.rng.random() < 0.1 else []), T)
        cluster.values += self.op("Identity", [value], [T], cluster.mark)
        if self.slips():
            self.late.append(value)

    def work(self, values, handles, mark):
        """One op, on the host or in a cluster. Return its results."""
        rng = self.rng
        a, b = rng.choices(values, k=2)
        device = f'device = "{rng.choice(DEVICES)}"' if rng.random() < 0.3 else ""
        if rng.random() < self.effects:
            return self.effect(a, rng.choice(handles), mark, device)
        roll = rng.random()
        if roll < 0.1:
            return self.op("Const", [], [T], f"value = dense<1.000000e+00> : {T}", mark, device)
        if roll < 0.25:
            inner = self.fresh()
            notes = ", ".join(filter(None, [rng.choice([mark, ""]), device]))
            then = f'{{ {inner} = "tf.Neg"({a}) {{{notes}}} : ({T}) -> {T}\n "tf.Yield"({inner}) : ({T}) -> () }}'
            regions = f'({then}, {{ "tf.Yield"({b}) : ({T}) -> () }})'
            return self.op("IfRegion", ["%flag"], [T], "is_stateless = true", mark, types=[FLAG], regions=regions)
        if roll < 0.4:
            return self.op("IdentityN", [a, b], [T, T], mark, device)
        return self.op(rng.choice(["AddV2", "Mul", "Sub"]), [a, b], [T], mark, device)

    def effect(self, value, handle, *attributes):
        roll = self.rng.random()
        if roll < 0.4:
            return self.op("ReadVariableOp", [handle], [T], *attributes, types=[HANDLE])
        if roll < 0.8:
            return self.op("AssignVariableOp", [handle, value], [], *attributes, types=[HANDLE, T])
        if roll < 0.9:
            call = 'config = "", config_proto = "", executor_type = "", f = @bump'
            return self.op("StatefulPartitionedCall", [handle, value], [T], call, *attributes, types=[HANDLE, T])
        return self.op("Mystery", [value], [T], *attributes)

    def drain(self, cluster):
        value = self.rng.choice(cluster.values)
        if self.rng.random() < 0.15:
            self.late += self.op("Neg", [value], [T])
            return
        (value,) = self.op("Identity", [value], [T], cluster.mark)
        outputs = self.op("TPUReplicatedOutput", [value], [T] * (cluster.replicas + self.slips()))
        if cluster.cores == 1 or self.rng.random() < 0.5:
            self.late += outputs
            return
        for output in outputs[self.slips() :]:
            for _ in range(self.rng.randrange(3 if cluster.replicas == 1 else 2)):  # TensorFlow may crash on more
                (output,) = self.op("Identity", [output], [T])
            halves = self.op("TPUPartitionedOutputV2", [output], [HALF, HALF], SPLIT)
            self.late += self.op("Join", halves, [T], "is_stateless = true", types=[HALF, HALF])

    def step(self, cluster):
        rng = self.rng
        roll = rng.random()
        if roll < 0.15 or not cluster.values:
            self.feed(cluster)
        elif roll < 0.5:
            outside = self.late if rng.random() < 0.05 else self.host
            wrong = ['_replication_info = "a"', '_xla_compile_device_type = "CPU"', '_tpu_replicate = ""']
            mark = rng.choice(wrong) if self.slips() else cluster.mark
            cluster.values += self.work(cluster.values * 2 + outside, cluster.handles or ["%u", "%v"], mark)
        elif roll < 0.65:
            self.drain(cluster)
        elif roll < 0.85 and self.late:
            self.late += self.work(self.late + self.host, ["%u", "%v", "%w"], "")
        else:
            self.host += self.work(self.host, ["%v", "%w"], "")

    def body(self):
        """Return the values to hand back."""
        rng = self.rng
        names = rng.sample(["a", "b", "cluster", "train", "eval_1"], rng.choice([1, 1, 1, 2, 2, 3]))
        clusters = [Cluster(rng, name) for name in names]
        plan = []
        for cluster in clusters:
            steps = [(self.step, cluster)] * rng.randrange(3, 16)
            steps.insert(rng.choice([0, 0, rng.randrange(len(steps))]), (self.metadata, cluster))
            plan += steps
        if rng.random() < 0.3:
            rng.shuffle(plan)
        for action, cluster in plan:
            action(cluster)
        for cluster in clusters:
            if cluster.values:
                self.drain(cluster)
        values = self.late or self.host
        return rng.sample(values, min(len(values), 4))

    def flat(self):
        return [f"{', '.join(results)} = {op}" if results else op for results, op in self.lines]

    def islands(self):
        """One for each op, with some control edges. Return their lines and their control results."""
        lines = []
        controls = []
        for results, op in self.lines:
            waits = self.rng.sample(controls, min(len(controls), self.rng.choice([0, 0, 1, 2])))
            controls.append(self.fresh())
            lines.append(f"{', '.join([*results, controls[-1]])} = tf_executor.island({', '.join(waits)}) wraps {op}")
        return lines, controls


def program(seed):
    rng = random.Random(seed)
    maker = Maker(rng)
    values = maker.body()
    types = ", ".join([T] * len(values))
    given = f"{', '.join(values)} : {types}"
    results = ", ".join(f"%out#{k}" for k in range(len(values)))
    form = rng.choice(["flat", "flat", "flat", "launch", "island", "graph", "graph"])
    lines = maker.flat()
    if form == "launch":
        end = f'}}) {{device = "/device:CPU:0"}} : () -> ({types})'
        lines = [f'%out:{len(values)} = "tf_device.launch"() ({{', *lines, f"tf_device.return {given}", end]
    elif form == "island":
        fetch = f"tf_executor.fetch {results.replace('%out', '%in')} : {types}"
        lines = [f"%in:{len(values) + 1} = tf_executor.island {{", *lines, f"tf_executor.yield {given}", "}", fetch]
    elif form == "graph":
        lines, controls = maker.islands()
        waits = controls if rng.random() < 0.7 else rng.sample(controls, 2)
        fetched = ", ".join([types, *["!tf_executor.control"] * len(waits)])
        lines.append(f"tf_executor.fetch {', '.join(values + waits)} : {fetched}")
    if form in ("island", "graph"):
        lines = [f"%out:{len(values)} = tf_executor.graph {{", *lines, "}"]
    lines.append(f"return {given}" if form == "flat" else f"return {results} : {types}")
    arguments = ", ".join(f"{name}: {kind}" for name, kind in ARGUMENTS.items())
    return "\n  ".join([f"func.func @main({arguments}) -> ({types}) {{", *lines]) + f"\n}}\n{CALLEE}\n"


if __name__ == "__main__":
    seed, folder, count = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in range(int(count)):
        Path(folder, f"replicated_{seed}_{number:03}.mlir").write_text(program(f"{seed} {number}"))
