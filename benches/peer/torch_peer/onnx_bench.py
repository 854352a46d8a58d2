"""Export the peer, time its inference under ONNX Runtime in f32, and print a line of JSON."""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from .config import PRESETS
from .model import Detector
from .randomise import random_batch, randomise


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", choices=PRESETS, default="tiny")
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--warmup", type=int, default=3)
    parser.add_argument("--steps", type=int, default=10)
    return parser.parse_args()


def main() -> None:
    args = _options()
    rng = torch.Generator().manual_seed(0)
    model = Detector(PRESETS[args.preset].for_input(args.size, args.size)).eval()
    randomise(model, rng)
    image, _ = random_batch(args.batch, (args.size, args.size), rng)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        path = Path(folder) / "peer.onnx"
        torch.onnx.export(model, (image,), path, input_names=["image"], verbose=False)
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        expected = model(image)[0].numpy()

    times = []
    for _ in range(args.warmup + args.steps):
        start = time.perf_counter()
        logits = session.run(None, {"image": image.numpy()})[0]
        times.append(1e3 * (time.perf_counter() - start))
    np.testing.assert_allclose(logits, expected, atol=1e-3 * np.abs(expected).max())
    report = {
        "onnxruntime": onnxruntime.__version__,
        "median_step_ms": round(statistics.median(times[args.warmup :]), 3),
    }
    print(json.dumps(vars(args) | report))


if __name__ == "__main__":
    main()
