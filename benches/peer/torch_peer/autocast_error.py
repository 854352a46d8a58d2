"""Print how far bf16 autocast strays from a golden file: the yardstick for our own bf16."""

import argparse
import json
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from .config import micro
from .loss import structure_loss
from .model import Detector


def relative_error(pairs: list[tuple[Tensor, Tensor]]) -> float:
    found, expected = (
        torch.cat([t.float().flatten() for t in side]) for side in zip(*pairs, strict=True)
    )
    return float((found - expected).norm() / expected.norm())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fixture", type=Path, help="the micro model of the vit family")
    golden = load_file(parser.parse_args().fixture)
    model = Detector(micro("vit"))
    model.load_state_dict({key: golden[f"weights.{key}"] for key in model.state_dict()})
    model.freeze_trunk()
    with torch.autocast("cpu", torch.bfloat16):
        logits = model.eval()(golden["input"])[0].detach()
        loss = structure_loss(model.train()(golden["input"])[0], golden["mask"])
    loss.backward()
    gradients = [
        (p.grad, golden[f"grad.{k}"]) for k, p in model.named_parameters() if p.grad is not None
    ]
    errors = {"logits": [(logits, golden["eval.logits"])], "gradients": gradients}
    print(json.dumps({name: relative_error(pairs) for name, pairs in errors.items()}))


if __name__ == "__main__":
    main()
