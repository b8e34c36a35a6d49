"""Music: separation, analysis and effects."""

import torch
from torch import nn

from benchmarks.published.catalogue import Joined, Open, normal, published, samples, uniform
from benchmarks.published.packages import skip_init


@published("`MultiResolutionSTFTLoss`", normal(1, 1, samples()), normal(1, 1, samples()))
def auraloss_stft() -> nn.Module:
    from auraloss.freq import MultiResolutionSTFTLoss

    return MultiResolutionSTFTLoss(sample_rate=16_000, perceptual_weighting=True)


@published("`BeatThis`", normal(1, Open("frames", 50, 77), 128))
def beat_this() -> nn.Module:
    from beat_this.model.beat_tracker import BeatThis

    return BeatThis(transformer_dim=32, n_layers=1, head_dim=8, stem_dim=8)


@published("`BSRoformer`", normal(1, samples(4096, 6400)))
def bs_roformer() -> nn.Module:
    from bs_roformer import BSRoformer

    depths = {"depth": 1, "time_transformer_depth": 1, "freq_transformer_depth": 1}
    stft = {"stft_n_fft": 256, "stft_hop_length": 64, "stft_win_length": 256, "dim_freqs_in": 129}
    return BSRoformer(32, freqs_per_bands=(16, 16, 32, 65), dim_head=16, heads=2, **depths, **stft)


@published("`ParametricEQ`", normal(1, 2, samples()), uniform(1, 18, low=0.2, high=0.8))
def dasp_equaliser() -> nn.Module:
    from dasp_pytorch import ParametricEQ

    return Joined(ParametricEQ(16_000).process_normalized)


@published("`HTDemucs`", normal(1, 2, samples()))
def demucs_htdemucs() -> nn.Module:
    from demucs.htdemucs import HTDemucs

    layers = {"channels": 8, "depth": 2, "t_layers": 2, "t_heads": 2, "dconv_depth": 1, "dconv_comp": 4}
    return HTDemucs(["a", "b"], nfft=512, samplerate=8000, segment=1, use_train_segment=False, **layers)


@published("`Scattering1D`", normal(Open("batch", 2, 3), 2048))
def kymatio_scattering() -> nn.Module:
    from kymatio.scattering1d.frontend.torch_frontend import ScatteringTorch1D

    return ScatteringTorch1D(J=4, shape=2048, Q=2)


@published("`WaveNet`", normal(1, samples(2048, 480)))
def nam_wavenet() -> nn.Module:
    skip_init("nam")
    from nam.models.wavenet import WaveNet

    layers = {
        "input_size": 1,
        "condition_size": 1,
        "channels": 8,
        "kernel_size": 3,
        "dilations": [2**layer for layer in range(6)],
        "activation": "Tanh",
        "head": {"out_channels": 1, "kernel_size": 1, "bias": True},
    }
    return WaveNet.init_from_config({"layers_configs": [layers], "head_scale": 0.02})


@published("`CQT2010v2`", normal(1, samples()))
def nnaudio_cqt() -> nn.Module:
    from nnAudio.features.cqt import CQT2010v2

    return CQT2010v2(sr=8000, hop_length=128, fmin=110, n_bins=48, verbose=False)


@published("`Separator`", normal(1, 2, samples()))
def openunmix_wiener() -> nn.Module:
    from openunmix.model import OpenUnmix, Separator

    targets = {name: OpenUnmix(nb_bins=129, hidden_size=32, nb_layers=1) for name in ("a", "b")}
    return Separator(targets, niter=1, n_fft=256, n_hop=64)


@published("`PESTO`", normal(1, samples()))
def pesto_pitch() -> nn.Module:
    skip_init("pesto")
    from pesto.data import Preprocessor
    from pesto.model import PESTO, Resnet1d

    cqt = Preprocessor(20.0, 16_000, harmonics=[1], fmin=27.5, bins_per_semitone=3, n_bins=251, gamma=7)
    encoder = Resnet1d(n_chan_layers=[8, 8, 4, 1], n_bins_in=219, output_dim=384)
    return PESTO(encoder, cqt, {"min_steps": -16, "max_steps": 16})


@published("`PitchShift`", normal(1, samples(4000, 6400)))
def torchaudio_pitchshift() -> nn.Module:
    from torchaudio.transforms import PitchShift

    shift = PitchShift(800, 4, n_fft=256)
    shift(torch.randn(1, 4000))  # The first call makes its filter.
    return shift
