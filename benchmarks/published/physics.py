"""Physics: fields, waves, molecules and earthquakes."""

import os

import torch
from torch import Tensor, nn

from benchmarks.models import cache_folder
from benchmarks.published.catalogue import (
    Input,
    Joined,
    Open,
    complex_normal,
    normal,
    published,
    samples,
    uniform,
)
from benchmarks.published.packages import skip_init

_BATCH, _ATOMS = Open("batch", 2, 3), Open("atoms", 24, 37)


@published("`EGNN_Network`", normal(1, _ATOMS, 16), normal(1, _ATOMS, 3))
def egnn_molecule() -> nn.Module:
    from egnn_pytorch import EGNN_Network

    return EGNN_Network(depth=2, dim=16, num_nearest_neighbors=6, norm_coors=True)


@published(
    "`IMRPhenomD`",
    Input((Open("frequencies", 200, 333),), lambda sizes: torch.linspace(20, 300, *sizes)),
    uniform(2, low=20, high=30),
    uniform(2, low=0.5, high=0.9),
    uniform(2, low=-0.5, high=0.5),
)
def ml4gw_merger() -> nn.Module:
    from ml4gw.waveforms import IMRPhenomD

    model = IMRPhenomD()

    def strain(frequencies: Tensor, mass: Tensor, ratio: Tensor, spin: Tensor) -> tuple[Tensor, ...]:
        distance, phase, inclination = (torch.full_like(mass, value) for value in (400, 0.3, 0.5))
        return model(frequencies, mass, ratio, spin, spin / 2, distance, phase, inclination, f_ref=20.0)

    return Joined(strain, model)


@published("`SpectralDensity`, `Whiten`", normal(1, 2, samples(4096, 6144)))
def ml4gw_whiten() -> nn.Module:
    from ml4gw.transforms import SpectralDensity, Whiten

    density, whiten = SpectralDensity(512, fftlength=1, average="median"), Whiten(1, 512, highpass=20)
    return Joined(lambda strain: whiten(strain, density(strain)), density, whiten)


@published("`FNO`", normal(1, 1, Open("height", 32, 48), Open("width", 32, 40)))
def neuralop_fno() -> nn.Module:
    skip_init("neuralop")
    from neuralop.models import FNO

    return FNO(n_modes=(12, 12), in_channels=1, out_channels=1, hidden_channels=16, n_layers=2)


@published("`EQTransformer`", normal(_BATCH, 3, 1500))
def seisbench_eqtransformer() -> nn.Module:
    os.environ["SEISBENCH_CACHE_ROOT"] = str(cache_folder() / "seisbench")  # Importing it makes this folder.
    skip_init("seisbench.models")
    from seisbench.models.eqtransformer import EQTransformer

    return EQTransformer(in_samples=1500, lstm_blocks=1)


@published("`SphericalFourierNeuralOperator`", normal(_BATCH, 3, 17, 32))
def torch_harmonics_sfno() -> nn.Module:
    from torch_harmonics.examples.models.sfno import SphericalFourierNeuralOperator

    return SphericalFourierNeuralOperator((17, 32), scale_factor=2, embed_dim=16, num_layers=2)


@published("`System` of two `Lens`", complex_normal(_BATCH, 32, 32))
def torchoptics_lenses() -> nn.Module:
    from torchoptics import Field, System
    from torchoptics.elements import Lens

    system = System(*(Lens(32, 5e-3, z=z, spacing=1e-5) for z in (5e-3, 15e-3)))
    return Joined(lambda light: system.measure_at_z(Field(light, 7e-7, 0, 1e-5), 0.02).intensity(), system)
