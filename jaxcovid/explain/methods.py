"""The names of the methods, which the command needs before it loads JAX."""

from typing import Literal

Method = Literal["gradcam", "cam", "occlusion"]
PATCH, STRIDE = 32, 16
