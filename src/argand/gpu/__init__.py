"""A program on PyTorch's devices, and so on cuFFT, cuBLAS and cuDNN. Importing it imports PyTorch."""

from argand.gpu.backend import TorchBackend
from argand.gpu.device import Device
from argand.gpu.tensors import DeviceArray
