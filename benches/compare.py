"""Time padcod and the PyTorch peer side by side, and print a Markdown table.

The peer is given its best: on the CPU the faster of two allocator settings for time and the leaner
for memory, on a GPU the faster of eager and compiled.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
KEEP_FREED_MEMORY = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184"


@dataclass(frozen=True)
class Timing:
    ms: float
    gib: float
    # Of padcod alone: its arithmetic, and the share of its time in the kernels that do it.
    gflop: float = 0
    in_products: float = 0


def timed(command: list[str], environment: dict[str, str] | None = None) -> Timing:
    variables = os.environ | {"PYTHONPATH": str(HERE / "peer")} | (environment or {})
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    report = json.loads(done.stdout.splitlines()[-1])
    kernels = report.get("kernels", [])
    # The CPU's convolutions are Winograd's, which does a quarter of their arithmetic.
    saving = {"Convolution": 4} if report["device"] == "cpu" else {}
    gflop = sum(kernel["flops"] / saving.get(kernel["name"], 1) for kernel in kernels) / 1e9
    times = [(kernel["ms"], kernel["flops"] > 0) for kernel in kernels]
    in_products = sum(ms for ms, counts in times if counts) / (sum(ms for ms, _ in times) or 1)
    return Timing(report["median_step_ms"], report["peak_memory_bytes"] / 2**30, gflop, in_products)


def peer(flags: list[str]) -> list[str]:
    return [sys.executable, "-m", "torch_peer.bench", *flags]


def peer_timings(flags: list[str], device: str, tuned_only: bool) -> dict[str, Timing]:
    if device == "cuda":
        return {"eager": timed(peer(flags)), "compiled": timed(peer([*flags, "--compile"]))}
    tuned = {"tuned malloc": timed(peer(flags), {"GLIBC_TUNABLES": KEEP_FREED_MEMORY})}
    return tuned if tuned_only else {"default malloc": timed(peer(flags))} | tuned


def fastest(rounds: list[dict[str, Timing]]) -> dict[str, Timing]:
    """On a shared machine, other work can only make a run slower."""
    return {name: min((each[name] for each in rounds), key=lambda t: t.ms) for name in rounds[0]}


def build() -> str:
    """Build the release binary, and return its path."""
    command = ["cargo", "build", "--release", "-p", "padcod-cli", "--message-format=json"]
    lines = subprocess.check_output(command, cwd=HERE, text=True).splitlines()
    return str(next(path for line in lines if (path := json.loads(line).get("executable"))))


def options() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to both.")
    parser.add_argument("--padcod", nargs="+", help="binaries to time; by default one is built")
    parser.add_argument("--presets", nargs="+", default=["tiny"])
    parser.add_argument("--heads", nargs="+", default=["upernet"])
    parser.add_argument("--modes", nargs="+", default=["infer", "train"])
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--dtype", choices=("f32", "bf16"), default="f32")
    parser.add_argument("--infer-batch", default="1")
    parser.add_argument("--train-batch", default="2")
    parser.add_argument(
        "--rounds", type=int, default=1, help="take turns this often, and keep each side's fastest"
    )
    parser.add_argument(
        "--tuned-malloc-only",
        action="store_true",
        help="run the CPU peer once; its memory may read high",
    )
    return parser.parse_known_args()


def main() -> None:
    args, shared = options()
    binaries = args.padcod or [build()]
    cells = {}
    for preset, head, mode in itertools.product(args.presets, args.heads, args.modes):
        batch = args.train_batch if mode == "train" else args.infer_batch
        flags = ["--preset", preset, "--mode", mode, "--batch", batch, "--device", args.device]
        flags += ["--dtype", args.dtype]
        cells[f"{preset}, {head}, {mode}, batch {batch}"] = [*flags, "--head", head, *shared]
    if args.device == "cuda":
        # Compiling takes minutes, so all cells fill the compiler's cache at once, untimed.
        with ThreadPoolExecutor() as pool:
            list(pool.map(timed, [peer([*flags, "--compile"]) for flags in cells.values()]))

    columns = "work | binary | ms | peer, ms | speed-up | GiB | peer, GiB | GFLOP/s | in products"
    print(f"| {columns} |\n" + "|---" * 9 + "|")
    for name, flags in cells.items():
        peer_rounds, our_rounds = [], []
        for _ in range(args.rounds):
            peer_rounds.append(peer_timings(flags, args.device, args.tuned_malloc_only))
            our_rounds.append({binary: timed([binary, "bench", *flags]) for binary in binaries})
        theirs = fastest(peer_rounds)
        each = ", ".join(f"{timing.ms:.4g} {setting}" for setting, timing in theirs.items())
        best = Timing(min(t.ms for t in theirs.values()), min(t.gib for t in theirs.values()))
        for binary, ours in fastest(our_rounds).items():
            row = [name, Path(binary).name, f"{ours.ms:.4g}", each, f"{best.ms / ours.ms:.2f}x"]
            row += [f"{ours.gib:.2f}", f"{best.gib:.2f}"]
            row += [f"{1e3 * ours.gflop / ours.ms:.0f}", f"{ours.in_products:.0%}"]
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
