"""Radio and radar."""

import torch
from torch import Tensor, nn

from benchmarks.published.catalogue import Input, Joined, Open, complex_normal, published, uniform
from benchmarks.published.packages import skip_init

_BATCH = Open("batch", 2, 5)


@published(
    "`Bourtsoulatze2019DeepJSCC*`, `AveragePowerConstraint`", uniform(1, 3, Open("height", 32, 48), 32)
)
def kaira_deepjscc() -> nn.Module:
    skip_init("kaira", "kaira.models", "kaira.models.image")
    from kaira.constraints import AveragePowerConstraint
    from kaira.models.image import bourtsoulatze2019_deepjscc as jscc

    encoder, decoder = jscc.Bourtsoulatze2019DeepJSCCEncoder(8), jscc.Bourtsoulatze2019DeepJSCCDecoder(8)
    return nn.Sequential(encoder, AveragePowerConstraint(1.0), decoder)


@published("`LDPC5GDecoder`", Input((_BATCH, 128), lambda sizes: 2 * torch.randn(sizes) - 2))
def sionna_ldpc() -> nn.Module:
    from sionna.phy.fec.ldpc import LDPC5GDecoder, LDPC5GEncoder

    return LDPC5GDecoder(LDPC5GEncoder(64, 128), num_iter=3, hard_out=False)


@published(
    "`OFDMDemodulator`, `LSChannelEstimator`, `LMMSEEqualizer`, `Demapper`",
    complex_normal(_BATCH, 1, 4, 6 * (32 + 4)),
    uniform(low=0.1, high=0.2),
)
def sionna_receiver() -> nn.Module:
    from sionna.phy import mapping, mimo, ofdm

    pilots = {"pilot_pattern": "kronecker", "pilot_ofdm_symbol_indices": [1, 4]}
    grid = ofdm.ResourceGrid(6, 32, 15e3, num_streams_per_tx=2, cyclic_prefix_length=4, **pilots)
    demodulate = ofdm.OFDMDemodulator(32, 0, 4)
    estimate = ofdm.LSChannelEstimator(grid, interpolation_type="lin")
    equalise = ofdm.LMMSEEqualizer(grid, mimo.StreamManagement(torch.ones(1, 1, dtype=torch.int).numpy(), 2))
    demap = mapping.Demapper("app", "qam", 4)

    def receive(signal: Tensor, noise: Tensor) -> Tensor:
        received = demodulate(signal)
        return demap(*equalise(received, *estimate(received, noise), noise))

    return Joined(receive, demodulate, estimate, equalise, demap)


@published(
    "`ofdm_to_delay_doppler_channel`, `angular_delay_doppler_spectrum`",
    complex_normal(1, 4, 1, 2, Open("pulses", 16, 25), 64),
)
def sionna_radar() -> nn.Module:
    from sionna.phy import channel, isac

    def scan(antennas: int) -> Tensor:
        positions = torch.arange(antennas)[:, None] * torch.tensor([0, 0.5, 0])
        return isac.steering_vectors(positions, torch.pi / 2, torch.linspace(-1, 1, 8), 1.0).flatten(0, -2)

    received, sent = scan(4), scan(2)
    return Joined(
        lambda h: isac.angular_delay_doppler_spectrum(
            channel.ofdm_to_delay_doppler_channel(h), received, sent
        )
    )


@published("`BatchNorm2d`, `modReLU`, `MaxPool2d`, `ViT`", complex_normal(1, 2, Open("height", 32, 48), 32))
def torchcvnn_sar() -> nn.Module:
    skip_init("torchcvnn")
    import torchcvnn.nn as layers

    convolution = nn.Conv2d(2, 16, 2, stride=2, dtype=torch.complex64)
    stem = nn.Sequential(convolution, layers.BatchNorm2d(16), layers.modReLU(), layers.MaxPool2d(2))
    patches = Joined(lambda image: stem(image).flatten(2).transpose(1, 2), stem)
    return layers.ViT(patches, num_layers=1, num_heads=2, embed_dim=16, hidden_dim=32)
