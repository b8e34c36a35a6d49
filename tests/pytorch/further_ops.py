"""More one-operator cases, by kind: what complex code uses beyond the list in `complex_ops.py`."""

import torch
import torch.nn.functional as F
from torch import fft, linalg

_rng = torch.Generator().manual_seed(1)


def c(*shape, dtype=torch.complex64):
    return torch.randn(shape, dtype=dtype, generator=_rng)


def r(*shape):
    return c(*shape, dtype=torch.float32)


def hermitian(*shape):
    a = c(*shape, shape[-1])
    return a @ a.mH + shape[-1] * torch.eye(shape[-1])


def assigned(key):
    def assign(z, new):
        z = z.clone()
        z[key] = new
        return z

    return assign


def in_place(z, w):
    z = z * 2
    z += w
    z[1:].mul_(1j)
    z.real.clamp_(min=0)
    z.imag[0] = 3
    return z


def rebuilt(factors):
    """Singular vectors are not unique, and their product is."""
    u, s, vh = factors
    return s, u[..., : s.shape[-1]] * s.unsqueeze(-2) @ vh[..., : s.shape[-1], :], u.mH @ u, vh @ vh.mH


def principal_projector(a):
    vector = linalg.eigh(a).eigenvectors[..., -1:]
    return vector @ vector.mH


def stft(x, *args, **kwargs):
    return torch.stft(x, *args, **kwargs, return_complex=True)


z, w, x, cube, square = c(4, 6), c(4, 6), r(4, 6), c(3, 4, 6), c(3, 4, 4)
image, index, mask = c(2, 4, 6, 8), torch.tensor([2, 0, 3]), r(4, 6) > 0
hann, signal, spectra = torch.hann_window(32), r(2, 200), c(2, 17, 20)

_UNARY = (
    "cos tan sinh cosh asin acos atan asinh acosh atanh sigmoid log2 log10 log1p exp2 expm1 rsqrt square sinc"
)
_TESTS = "isnan isinf isfinite isreal logical_not"

GROUPS = {
    "functions": {
        **{name: (getattr(torch, name), (z,)) for name in (_UNARY + " " + _TESTS).split()},
        "pow_tensor": (torch.pow, (z, w)),
        "pow_real_tensor": (torch.pow, (z, x)),
        "pow_of_scalar": (lambda a: 2**a + 1j**a.real, (z,)),
        "pow_negative": (lambda a: a**-3, (z,)),
        "logaddexp": (torch.logaddexp, (z, w)),
        "silu": (F.silu, (z,)),
        "softsign": (F.softsign, (z,)),
        "tanhshrink": (F.tanhshrink, (z,)),
        "nan_to_num": (lambda a: (a / a.real.relu()).nan_to_num(0, 1, -1), (z,)),
    },
    "arithmetic": {
        "add_alpha": (lambda a, b: torch.add(a, b, alpha=2 - 1j), (z, w)),
        "scalar_over": (lambda a: (1 - 2j) / a, (z,)),
        "real_over": (lambda a, b: b / a, (z, x)),
        "times_mask": (torch.mul, (z, mask)),
        "times_integers": (lambda a: a * torch.arange(6), (z,)),
        "times_double": (torch.mul, (z, x.double())),
        "addcmul": (lambda a, b: torch.addcmul(a, b, a, value=0.5j), (z, w)),
        "addcdiv": (torch.addcdiv, (z, w, z)),
        "lerp": (lambda a, b: torch.lerp(a, b, 0.25), (z, w)),
        "equal": (lambda a, b: (a == b, a != 0), (z, torch.where(mask, z, w))),
        "isclose": (torch.isclose, (z, torch.where(mask, z, w))),
        "in_place": (in_place, (z, w)),
    },
    "dtypes": {
        "complex128": (lambda a: (a.exp() / a).sqrt().angle(), (c(4, 6, dtype=torch.complex128),)),
        "widen_and_narrow": (lambda a: (a.cdouble() ** 2).cfloat(), (z,)),
        "view_dtype": (lambda a: a.view(torch.float32).flip(-1).view(torch.complex64), (z,)),
        "to_bool": (lambda a: a.bool(), (z * mask,)),
        "made_like": (lambda a: torch.full_like(a, 1 + 2j) * a + a.new_ones(6), (z,)),
        "literal": (lambda a: a[:, :2] * torch.tensor([1j, 2 - 1j]), (z,)),
        "eye": (lambda a: a + 1j * torch.eye(4, dtype=a.dtype), (square,)),
        "linspace": (lambda a: a * torch.linspace(1j, 2, 6), (z,)),
    },
    "products": {
        "dot": (torch.dot, (c(6), c(6))),
        "vdot": (torch.vdot, (c(6), c(6))),
        "vecdot": (linalg.vecdot, (z, w)),
        "outer": (torch.outer, (c(4), c(6))),
        "inner": (torch.inner, (z, w)),
        "kron": (torch.kron, (c(2, 3), z)),
        "cross": (linalg.cross, (c(4, 3), c(4, 3))),
        "tensordot": (lambda a, b: torch.tensordot(a, b, dims=2), (cube, z)),
        "addmm": (lambda a, b: torch.addmm(a[:, :4], a, b.mH, beta=2j, alpha=0.5), (z, w)),
        "baddbmm": (torch.baddbmm, (cube, square, cube)),
        "matmul_broadcast": (torch.matmul, (c(2, 1, 5, 4), cube)),
        "matmul_vector": (torch.matmul, (cube, c(6))),
        "multi_dot": (lambda a, b: linalg.multi_dot([a, b.mT, a]), (z, w)),
        "einsum_three": (lambda a, b: torch.einsum("...i,...ij,...j", a.conj(), b, a), (c(3, 4), square)),
        "einsum_diagonal": (lambda a: torch.einsum("bii->b", a), (square,)),
        "einsum_ellipses": (lambda a, b: torch.einsum("...ij,...j", a, b), (cube, c(6))),
        "addbmm": (torch.addbmm, (z, square, cube)),
        "bilinear": (F.bilinear, (z, w, c(3, 6, 6), c(3))),
        "conv1d_same": (lambda a, k: F.conv1d(a, k, padding="same", dilation=2), (cube, c(5, 4, 3))),
        "conv2d_groups": (lambda a, k: F.conv2d(a, k, stride=2, padding=1, groups=2), (image, c(6, 2, 3, 3))),
        "conv3d": (F.conv3d, (c(1, 2, 4, 5, 6), c(3, 2, 2, 2, 2))),
        "conv_transpose2d_padded": (
            lambda a, k, b: F.conv_transpose2d(a, k, b, 2, 1, 1),
            (image, c(4, 2, 3, 3), c(2)),
        ),
    },
    "reductions": {
        "mean_all": (torch.mean, (cube,)),
        "nansum_of_parts": (lambda a: a.real.log().nansum(-1), (z,)),
        "var": (lambda a: a.var(-1), (z,)),
        "std_mean": (lambda a: torch.std_mean(a, (0, 2), correction=0, keepdim=True), (cube,)),
        "cumprod": (lambda a: a.cumprod(1), (z,)),
        "logsumexp": (lambda a: a.logsumexp(-1), (z,)),
        "logcumsumexp": (lambda a: a.logcumsumexp(-1).exp(), (z,)),
        "trace": (torch.trace, (z,)),
        "diff": (lambda a: a.diff(2), (z,)),
        "gradient": (torch.gradient, (z,)),
        "trapezoid": (torch.trapezoid, (z,)),
        "cov": (torch.cov, (z,)),
        "corrcoef": (torch.corrcoef, (z,)),
        "count_nonzero": (lambda a: a.count_nonzero(1), (z * mask,)),
        "frobenius": (linalg.matrix_norm, (cube,)),
        "norm_one_and_inf": (lambda a: (a.norm(1, -1), linalg.vector_norm(a, torch.inf)), (z,)),
        "normalize": (F.normalize, (z,)),
        "dist": (torch.dist, (z, w)),
    },
    "layout": {
        "adjoint": (lambda a: a.mH, (cube,)),
        "movedim": (lambda a: a.movedim(-1, 0).flatten(1), (cube,)),
        "expand_and_repeat": (lambda a: a[:, None].expand(-1, 2, -1).repeat(1, 2, 3), (z,)),
        "repeat_interleave": (lambda a: a.repeat_interleave(2, -1), (z,)),
        "tensor_split": (lambda a: a.tensor_split(4, -1), (z,)),
        "unbind": (lambda a: a.unbind(0), (z,)),
        "cat_with_real": (lambda a, b: torch.cat([a, b]), (z, x)),
        "block_diag": (torch.block_diag, (z, c(2, 2))),
        "rot90": (torch.rot90, (z,)),
        "triangles": (lambda a: a.tril() - a.triu(1), (cube,)),
        "diag_embed": (lambda a: torch.diag_embed(a, 1), (z,)),
        "diagonal": (lambda a: a.diagonal(-1, 1, 2), (cube,)),
        "unfold": (lambda a: a.unfold(-1, 3, 2), (z,)),
        "im2col_and_back": (lambda a: F.fold(F.unfold(a, 3), (6, 8), 3), (image,)),
        "pixel_shuffle": (lambda a: F.pixel_shuffle(a, 2), (image,)),
        "pad_value": (lambda a: F.pad(a, (1, -1, 2, 0), value=2.0), (z,)),
        "pad_reflect": (lambda a: F.pad(a, (2, 1), "reflect"), (cube,)),
        "pad_replicate": (lambda a: F.pad(a, (2, 1, 0, 3), "replicate"), (image,)),
        "pad_circular": (lambda a: F.pad(a, (2, 1), "circular"), (cube,)),
        "as_strided": (lambda a: a.as_strided((5, 4), (3, 1)), (z,)),
    },
    "indexing": {
        "by_mask": (lambda a, m: a[m], (z, mask)),
        "masked_select": (torch.masked_select, (cube, mask)),
        "put": (lambda a, i, b: a.put(i - 1, b, accumulate=True), (z, index, c(3))),
        "two_indices": (lambda a, i: a[:, i, i], (cube, index)),
        "index_select": (lambda a, i: a.index_select(-1, i), (z, index)),
        "take_along_dim": (lambda a: a.take_along_dim(a.abs().argsort(-1), -1), (z,)),
        "strongest": (lambda a: a.gather(-1, a.abs().topk(2).indices), (z,)),
        "embedding": (F.embedding, (index, z)),
        "masked_fill": (lambda a, m: a.masked_fill(m, 1 - 1j), (z, mask)),
        "where_scalar": (lambda a, m: torch.where(m, a, 0), (z, mask)),
        "index_add": (lambda a, i, b: a.index_add(0, i, b, alpha=2j), (z, index, c(3, 6))),
        "scatter_add": (lambda a, i, b: a.scatter_add(1, i, b), (z, index.repeat(4, 2), w)),
        "assign_strided": (assigned((..., slice(1, None, 2))), (z, c(4, 3))),
        "assign_real": (assigned((slice(None), 0)), (z, r(4))),
        "assign_indexed": (assigned((slice(None), index)), (z, c(4, 3))),
        "assign_by_mask": (assigned(mask), (z, c())),
    },
    "fourier": {
        "fft_float64": (lambda a: fft.irfft(fft.rfft(a) * 1j, 6), (x.double(),)),
        "fft_of_integers": (fft.fft, (torch.arange(12).reshape(2, 6),)),
        "fft_of_one_point": (lambda a: fft.fft(a, 1), (z,)),
        "fft_of_a_vector": (lambda a: fft.ifft(fft.fft(a, 11)), (c(7),)),
        "irfft_of_real": (fft.irfft, (x,)),
        "rfft2_leading": (lambda a: fft.rfft2(a, dim=(1, 0), norm="forward"), (r(5, 7, 2),)),
        "irfftn_odd": (lambda a: fft.irfftn(a, (3, 5, 9), norm="ortho"), (cube,)),
        "hfft_odd": (lambda a: fft.hfft(a, 7, 0, "forward"), (z,)),
        "stft_unbatched": (lambda a: stft(a, 32, window=hann), (r(200),)),
        "stft_no_window": (lambda a: stft(a, 31, 7, pad_mode="constant"), (signal,)),
        "stft_two_sided": (lambda a: stft(a, 32, 5, window=hann, onesided=False), (signal,)),
        "stft_complex_window": (lambda a, k: stft(a, 32, 8, window=k), (signal, c(32))),
        "stft_as_pairs": (lambda a: a.stft(32, 8, window=hann, return_complex=False), (signal,)),
        "istft_unbatched": (lambda a: torch.istft(a, 32, window=hann), (spectra[0],)),
        "istft_no_window": (lambda a: torch.istft(a, 32, 32, center=False), (spectra,)),
        "istft_odd": (lambda a: torch.istft(a, 33, 7, 21, torch.hamming_window(21)), (spectra,)),
        "istft_longer": (lambda a: torch.istft(a, 32, 8, window=hann + 0.1, length=200), (spectra,)),
        "istft_two_sided": (lambda a: torch.istft(a, 17, 4, onesided=False), (spectra,)),
        "istft_complex": (lambda a: torch.istft(a, 17, 4, return_complex=True), (spectra,)),
        "istft_complex_window": (
            lambda a, k: torch.istft(a, 17, 4, window=k, return_complex=True),
            (spectra, 2 + 0.3 * c(17)),
        ),
        "kaiser_window": (lambda a: a * torch.kaiser_window(6) * torch.signal.windows.nuttall(6), (z,)),
    },
    "linalg": {
        "solve_vector": (linalg.solve, (square, c(3, 4))),
        "solve_right": (lambda a, b: linalg.solve(a, b.mT, left=False), (square, cube)),
        "solve_real": (linalg.solve, (r(3, 4, 4), x)),
        "solve_triangular": (lambda a, b: linalg.solve_triangular(a, b, upper=True), (hermitian(3, 4), cube)),
        "triangular_solve": (lambda a, b: b.triangular_solve(a, transpose=True), (hermitian(3, 4), cube)),
        "cholesky_solve": (lambda a, b: torch.cholesky_solve(b, linalg.cholesky(a)), (hermitian(3, 4), cube)),
        "cholesky_upper": (lambda a: linalg.cholesky(a, upper=True), (hermitian(3, 4),)),
        "inv_ex": (linalg.inv_ex, (square,)),
        "det": (linalg.det, (square,)),
        "slogdet": (linalg.slogdet, (square,)),
        "matrix_power": (lambda a: linalg.matrix_power(a, -3), (hermitian(3, 4),)),
        "matrix_exp": (linalg.matrix_exp, (square * torch.tensor([0.01, 1, 4])[:, None, None],)),
        "vander": (linalg.vander, (z,)),
        "qr_tall": (lambda a: linalg.qr(a.mT), (cube,)),
        "qr_wide": (linalg.qr, (cube,)),
        "qr_complete_real": (lambda a: linalg.qr(a.mT, "complete"), (x,)),
        "lu": (linalg.lu, (cube,)),
        "lu_solve": (lambda a, b: linalg.lu_solve(*linalg.lu_factor(a), b), (square, cube)),
        "lstsq": (lambda a, b: linalg.lstsq(a.mT, b).solution, (cube, c(3, 6, 2))),
    },
    "edges": {
        "angle_on_the_axes": (torch.angle, (torch.tensor([0, -1 + 0j, complex(-1, -0.0), 1j, 2]),)),
        "angle_of_real_bins": (lambda a: fft.rfft(a).angle()[:, [0, -1]], (r(16, 20),)),
        "tiny": (lambda a, b: (a.abs(), a / b, a.sgn()), (z * 1e-25, w * 1e-25)),
        "huge": (lambda a, b: (a.abs(), a / b, a.sgn()), (z * 1e20, w * 1e20)),
    },
    "real": {
        "stable_sort": (lambda a: a.round().sort(stable=True, descending=True), (x,)),
        "fmax": (lambda a: torch.fmax(a.log(), a.flip(0).sqrt()), (x,)),
        "searchsorted": (lambda a, b: torch.searchsorted(a.round().sort()[0], b.round()), (x, 2 * r(4, 9))),
        "searchsorted_right": (
            lambda a: torch.searchsorted(torch.arange(-1, 2), a.round(), right=True),
            (x,),
        ),
        "cdist": (torch.cdist, (x, r(2, 3, 6))),
        "adaptive_avg_pool": (lambda a: F.adaptive_avg_pool3d(a, (2, 4, 11)), (image.real,)),
        "adaptive_max_pool": (lambda a: F.adaptive_max_pool2d(a, (4, 3), True), (image.real,)),
        "embedding_bag": (
            lambda i, a, at: [
                F.embedding_bag(i, a, at, mode=mode, padding_idx=3) for mode in ("mean", "max")
            ],
            (index.repeat(2), x, torch.tensor([0, 2, 2, 3])),
        ),
        "repeat_by_counts": (lambda a, n: a.repeat_interleave(n, 0), (x, torch.tensor([0, 2, 0, 3]))),
    },
    "spectra_of_matrices": {
        "eigenvector": (principal_projector, (hermitian(3, 4),)),
        "eigvalsh_real": (linalg.eigvalsh, (hermitian(3, 5).real,)),
        "svd": (lambda a: rebuilt(linalg.svd(a, full_matrices=False)), (cube,)),
        "svd_full": (lambda a: rebuilt(linalg.svd(a.mT)), (cube,)),
        "svd_of_rank_one": (lambda a: rebuilt(linalg.svd(a)), (c(4, 1) * c(1, 5),)),
        "svdvals_real": (linalg.svdvals, (x,)),
        "pinv": (linalg.pinv, (cube,)),
        "pinv_of_rank_two": (lambda a: linalg.pinv(a, rtol=1e-4), (c(5, 2) @ c(2, 4),)),
        "pinv_hermitian": (lambda a: linalg.pinv(a, hermitian=True), (hermitian(3, 4),)),
        "matrix_rank": (lambda a: linalg.matrix_rank(a, rtol=1e-4), (c(3, 5, 2) @ c(2, 4),)),
        "nuclear_norm": (lambda a: linalg.matrix_norm(a, "nuc"), (cube,)),
        "condition": (linalg.cond, (square,)),
    },
}

CASES = {name: case for group in GROUPS.values() for name, case in group.items()}
