"""Neural codecs, their quantisers, and vocoders."""

from torch import nn

from benchmarks.published.catalogue import Open, normal, published, samples


@published("`BigVGAN`", normal(1, 20, Open("frames", 32, 45)))
def bigvgan() -> nn.Module:
    from bigvgan.bigvgan import BigVGAN
    from bigvgan.env import AttrDict

    upsampling = {"upsample_rates": [4, 2], "upsample_kernel_sizes": [8, 4], "upsample_initial_channel": 32}
    blocks = {"resblock": "1", "resblock_kernel_sizes": [3], "resblock_dilation_sizes": [[1, 3]]}
    return BigVGAN(AttrDict(num_mels=20, activation="snakebeta", snake_logscale=True, **upsampling, **blocks))


@published("`DAC`", normal(1, 1, samples(2000, 3001)))
def descript_dac() -> nn.Module:
    from dac.model.dac import DAC

    return DAC(8, [2, 4], decoder_dim=32, decoder_rates=[4, 2], n_codebooks=2, codebook_size=32)


@published("`SNAC`", normal(1, 1, samples(2000, 3001)))
def snac() -> nn.Module:
    from snac import SNAC

    quantiser = {"codebook_size": 32, "vq_strides": [2, 1]}
    # Its noise would differ from run to run.
    return SNAC(24_000, 16, [2, 4], None, 64, [4, 2], attn_window_size=8, noise=False, **quantiser)


@published("`ResidualFSQ`", normal(1, Open("frames", 100, 157), 32))
def vector_quantize_fsq() -> nn.Module:
    from vector_quantize_pytorch import ResidualFSQ

    return ResidualFSQ(dim=32, levels=[8, 5, 5, 3], num_quantizers=3)


@published("`Vocos`", normal(1, samples()))
def vocos() -> nn.Module:
    from vocos import Vocos
    from vocos.feature_extractors import MelSpectrogramFeatures
    from vocos.heads import ISTFTHead
    from vocos.models import VocosBackbone

    features = MelSpectrogramFeatures(16_000, 512, 128, 40)
    return Vocos(features, VocosBackbone(40, 64, 128, 2), ISTFTHead(64, 512, 128))
