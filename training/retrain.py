"""Train the tissue model on the labels in this folder.

    python -m training.retrain DATA [--out FILE] [--steps N] [--without PATIENT...]

README.md says what DATA holds. An interrupted run goes on from its checkpoint.
"""

import argparse
import logging
from pathlib import Path

import torch

from renal_assets.imaging.classes import TISSUE_HEADS
from renal_assets.imaging.training_slides import TrainingSet
from renal_assets.methods.structures.segmenter import TISSUE_PREFIX, TISSUE_SIZES
from renal_assets.networks.devices import choose_device
from renal_assets.networks.loading import load_network
from renal_assets.networks.pixel_training import train
from renal_assets.networks.tissue_network import BACKBONE, TissueNetwork
from renal_assets.results.models import Model, model_bytes, read_model
from training.labelled_slides import labelled_slides

SHIPPED = Path(__file__).parents[1] / "renal_assets" / "networks" / "tissue_model.safetensors"
MPP, STEPS = 3.0, 6000


def retrain(
    data: Path, out: Path, steps: int, without: list[str], start_from: Path | None, seed: int
) -> None:
    chosen = [s for s in labelled_slides(data) if s.use != "test" and s.patient_id not in without]
    if missing := sorted({slide.patient_id for slide in chosen if not slide.prepare(data)}):
        raise SystemExit(
            f"Some slides are not in {data}. Get them as training/README.md says, or add: "
            f"--without {' '.join([*without, *missing])}"
        )
    slides = [slide.for_training() for slide in chosen]
    torch.manual_seed(seed)
    network = TissueNetwork(TISSUE_SIZES)
    if start_from:
        network.with_weights(read_model(start_from).arrays, TISSUE_PREFIX)
    else:
        network.backbone.load_state_dict(load_network(BACKBONE).state_dict(), strict=False)
    examples, checkpoint = TrainingSet(slides, TISSUE_HEADS, MPP, seed), out.with_suffix(".npz")
    train(network.on(choose_device()), examples.tissue_batch, steps, checkpoint)
    out.write_bytes(model_bytes(Model(network.arrays(TISSUE_PREFIX), {"tissue_mpp": MPP})))
    checkpoint.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=SHIPPED)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--without", nargs="*", default=[], help="patients to leave out")
    parser.add_argument("--start-from", type=Path, help="earlier weights, in place of DINOv2's")
    parser.add_argument("--seed", type=int, default=0)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    retrain(**vars(parser.parse_args()))
