"""Machines that users have, as the files that Linux gives for them. The trees are written after its documentation."""

import pytest

from harness.measure.survey import target_threads
from harness.suite.targets import TargetSpec
from harness.system.machine import describe_linux
from harness.system.topology import CPUS, read_topology


def tree(siblings, *, socket=lambda _: 0, khz=lambda _: 3_000_000, capacity=lambda _: 1024, mask=None, **more):
    """`siblings` lists the CPUs of each core."""
    count = sum(map(len, siblings))
    files = {f"{CPUS}/online": f"0-{count - 1}\n", "/proc/self/cgroup": "0::/\n"}
    files["/proc/self/status"] = f"Name:\tpython\nCpus_allowed:\tff\nCpus_allowed_list:\t{mask or f'0-{count - 1}'}\n"
    for core in siblings:
        for cpu in core:
            facts = {
                "topology/thread_siblings_list": ",".join(map(str, core)),
                "topology/physical_package_id": socket(cpu),
                "cpufreq/cpuinfo_max_freq": khz(cpu),
                "cpu_capacity": capacity(cpu),
                "cache/index0/size": f"{capacity(cpu) // 16}K",
            }
            files |= {f"{CPUS}/cpu{cpu}/{name}": f"{value}\n" for name, value in facts.items()}
    files |= more.get("files", {})
    return lambda path: files.get(path, "")


SMT_64 = [(cpu, cpu + 64) for cpu in range(64)]
PAIRS = [(cpu, cpu + 1) for cpu in range(0, 16, 2)]
SINGLES = [(cpu,) for cpu in range(8)]
GROUP = "/sys/fs/cgroup"
# Each with its default CPUs, and how many may build at once.
MACHINES = {
    "64 cores with SMT": (tree(SMT_64), range(64), 64),
    "siblings side by side": (tree(PAIRS), range(0, 16, 2), 8),
    "two sockets, numbered in turn": (tree(SINGLES, socket=lambda cpu: cpu % 2), [0, 2, 4, 6, 1, 3, 5, 7], 8),
    "performance and efficiency cores": (
        tree(
            [*PAIRS, *((cpu,) for cpu in range(16, 24))],
            khz=lambda cpu: 4_600_000 if cpu > 15 else 5_500_000,
            files={"/sys/devices/cpu_atom/cpus": "16-23\n"},
        ),
        range(0, 16, 2),
        16,
    ),
    "favoured cores": (tree(SINGLES, khz=lambda cpu: 5_300_000 if cpu in (2, 5) else 5_100_000), range(8), 8),
    "big.LITTLE": (tree(SINGLES, capacity=lambda cpu: 1024 if cpu == 7 else 870 if cpu > 3 else 400), range(4, 8), 8),
    "a container's quota": (tree(SMT_64, files={f"{GROUP}/cpu.max": "450000 100000\n"}), range(4), 4),
    "half a CPU": (tree(SMT_64, files={f"{GROUP}/cpu.max": "50000 100000\n"}), [0], 1),
    "a quota further up": (
        tree(
            SINGLES,
            files={
                "/proc/self/cgroup": "0::/jobs/7\n",
                f"{GROUP}/jobs/7/cpu.max": "max 100000\n",
                f"{GROUP}/jobs/cpu.max": "300000 100000\n",
            },
        ),
        range(3),
        3,
    ),
    "a quota of cgroups 1": (
        tree(
            SINGLES,
            files={
                "/proc/self/cgroup": "5:cpuset:/docker/ab\n4:cpu,cpuacct:/docker/ab\n",
                f"{GROUP}/cpu,cpuacct/docker/cpu.cfs_quota_us": "-1\n",
                f"{GROUP}/cpu,cpuacct/cpu.cfs_quota_us": "200000\n",
                f"{GROUP}/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
            },
        ),
        range(2),
        2,
    ),
    "SLURM gives both siblings": (tree(SMT_64, mask="8-11,72-75"), range(8, 12), 4),
    "taskset gives the second siblings": (tree(SMT_64, mask="70,73"), [70, 73], 2),
    "only little cores": (tree(SINGLES, capacity=lambda cpu: 1024 if cpu > 3 else 400, mask="1-2"), [1, 2], 2),
    "no topology at all": ({f"{CPUS}/online": "0-2"}.get, range(3), 3),
}


@pytest.mark.parametrize("name", MACHINES)
def test_threads_get_one_fast_core_each_within_the_mask_and_the_quota(name):
    read, cpus, builders = MACHINES[name]
    topology = read_topology(lambda path: read(path) or "")
    assert topology.order[: target_threads(TargetSpec(name="host"), topology)] == tuple(cpus)
    assert topology.cores == builders


def test_further_threads_take_slow_cores_and_then_siblings():
    order = read_topology(MACHINES["performance and efficiency cores"][0]).order
    assert order[8:] == (*range(16, 24), *range(1, 16, 2))


def test_the_caches_are_those_of_a_cpu_that_is_used():
    read = MACHINES["big.LITTLE"][0]
    machine = describe_linux(read, read_topology(read), "aarch64")
    assert (machine.cache_bytes, machine.cores, machine.logical_cores) == ((54 << 10,), 8, 8)
