"""Speech: features, enhancement, separation and recognition."""

from torch import nn

from benchmarks.published.catalogue import Joined, Open, normal, published, samples


@published("`ConvTasNet`", normal(1, samples()))
def asteroid_convtasnet() -> nn.Module:
    from asteroid.models import ConvTasNet

    return ConvTasNet(2, n_blocks=3, n_repeats=1, bn_chan=32, hid_chan=64, skip_chan=32, n_filters=64)


@published("`Demucs`", normal(1, 1, samples()))
def denoiser_demucs() -> nn.Module:
    from denoiser.demucs import Demucs

    return Demucs(hidden=8, depth=3)


@published("`STFT`, `MelCepstralAnalysis`", normal(samples()))
def diffsptk_mel_cepstrum() -> nn.Module:
    import diffsptk

    return nn.Sequential(
        diffsptk.STFT(frame_length=400, frame_period=80, fft_length=512),
        diffsptk.MelCepstralAnalysis(fft_length=512, cep_order=12, alpha=0.42, n_iter=2),
    )


@published("`TorchGate`", normal(1, samples()))
def noisereduce_gate() -> nn.Module:
    from noisereduce.torchgate import TorchGate

    return TorchGate(sr=8000, n_fft=256)


@published("`Fbank`, `ECAPA_TDNN`", normal(1, samples()))
def speechbrain_ecapa() -> nn.Module:
    from speechbrain.lobes.features import Fbank
    from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN

    channels = [32, 32, 32, 32, 96]
    encoder = ECAPA_TDNN(
        24, lin_neurons=32, channels=channels, attention_channels=16, res2net_scale=2, se_channels=16
    )
    return nn.Sequential(Fbank(n_mels=24), encoder)


@published("`SepformerWrapper`", normal(1, samples(4000, 6173)))
def speechbrain_sepformer() -> nn.Module:
    from speechbrain.lobes.models.dual_path import SepformerWrapper

    layers = {"numlayers": 1, "nhead": 2, "dffn": 64}
    both = {f"{path}_{key}": value for path in ("intra", "inter") for key, value in layers.items()}
    return SepformerWrapper(encoder_out_nchannels=32, masknet_chunksize=50, masknet_numlayers=1, **both)


@published("`NegSTOILoss`", normal(1, samples(16_000, 23_456)), normal(1, samples(16_000, 23_456)))
def torch_stoi() -> nn.Module:
    from torch_stoi import NegSTOILoss

    loss = NegSTOILoss(sample_rate=16_000)
    return Joined(lambda clean, noise: loss(clean + noise, clean), loss)


@published("`highpass_biquad`", normal(1, samples(160, 480), scale=0.1))
def torchaudio_biquad() -> nn.Module:
    from torchaudio.functional import highpass_biquad

    return Joined(lambda audio: highpass_biquad(audio, 16_000, 200.0))


@published("`Resample`, `MFCC`", normal(1, samples(16_000, 12_345)))
def torchaudio_resample_mfcc() -> nn.Module:
    from torchaudio.transforms import MFCC, Resample

    return nn.Sequential(Resample(24_000, 16_000), MFCC(16_000, 13, melkwargs={"n_mels": 40}))


@published("`MambaModel`", normal(1, Open("steps", 16, 25), 32))
def transformers_mamba() -> nn.Module:
    from transformers import MambaConfig, MambaModel

    mamba = MambaModel(MambaConfig(vocab_size=100, hidden_size=32, state_size=8, num_hidden_layers=1))
    return Joined(lambda x: mamba(inputs_embeds=x, use_cache=False).last_hidden_state, mamba)
